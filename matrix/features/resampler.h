#pragma once

// Changes a signal's rate by band-limited interpolation, with a Hann-windowed sinc of six zero
// crossings a side. There is no delay, and samples outside the signal are zero.

#include "matrix/matrix.h"

namespace nnetkit {

/// Its results, end to end, do not depend on how the signal is cut.
class Resampler {
 public:
  static constexpr int64 kLargestUpsampling = 100;

  /// With equal rates, it copies.
  Resampler(int32 from_rate, int32 to_rate);

  /// Takes the next samples, which may be the `last`, and returns the outputs that are complete.
  Vector Advance(ConstVectorView samples, bool last);

 private:
  /// Output i + phases_ lies period_ inputs after output i, so the two share their weights.
  struct Filter {
    int64 first_input = 0;
    Vector weights;
  };

  const Filter &FilterOf(int64 phase);

  int64 phases_;
  int64 period_;
  double cutoff_;  ///< In cycles for each input sample.
  std::vector<Filter> filters_;
  Vector recent_;  ///< The inputs after the first `dropped_`.
  int64 dropped_ = 0;
  int64 next_output_ = 0;
};

}  // namespace nnetkit
