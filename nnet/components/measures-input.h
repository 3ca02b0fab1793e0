#pragma once

// What quantization needs to know of a component that keeps statistics of its input.

#include "matrix/matrix.h"

namespace nnetkit {

class MeasuresInput {
 public:
  /// A value of each for each column.
  struct ColumnMoments {
    Vector means;
    Vector variances;
  };

  virtual ~MeasuresInput() = default;
  virtual ColumnMoments InputMoments() const = 0;
};

}  // namespace nnetkit
