#pragma once

// What a stream needs to know of a component that pools means and deviations.

#include "nnet/component.h"

namespace nnetkit {

/// The statistics of some windows: a row for each, and a column for each column of the input.
struct WindowMoments {
  std::vector<int32> counts;
  Matrix means;
  Matrix variances;
};

/// A component whose output follows from the moments of its window. A stream keeps the moments as
/// running sums, so that a long window costs no more than a short one.
class PoolsMoments {
 public:
  virtual ~PoolsMoments() = default;
  virtual void PropagateMoments(const WindowMoments &moments, CuView out) const = 0;
};

}  // namespace nnetkit
