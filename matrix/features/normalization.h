#pragma once

// What is done to an utterance's features: normalising each column's mean and perhaps variance,
// and keeping the voiced frames.

#include <vector>

#include "matrix/features/features.h"

namespace nnetkit {

/// Sums over frames: those of an utterance, a speaker or a window.
class CmvnStats {
 public:
  /// A weight of -1 takes frames out again.
  void Add(ConstMatrixView features, double weight = 1);
  void Apply(MatrixView features, bool norm_vars, double variance_floor = 1e-20) const;

 private:
  double count_ = 0;
  /// The sums are of differences from the first frame, so a constant column has a variance of 0.
  Vector origin_;
  std::vector<double> sums_;
  std::vector<double> squares_;
};

/// Normalises each frame by those in a window around it, as soon as they have arrived.
class SlidingCmvn {
 public:
  SlidingCmvn(const SlidingWindow &window, bool norm_vars);

  /// Takes the next frames, which may be the `last`, and returns those that are ready.
  Matrix Advance(ConstMatrixView features, bool last);

 private:
  SlidingWindow window_;
  bool norm_vars_;
  Vector recent_;  ///< The rows after the first `dropped_`.
  int64 dropped_ = 0;
  int64 next_ = 0;
  CmvnStats stats_;  ///< Of the frames [first_, end_).
  int64 first_ = 0;
  int64 end_ = 0;
};

/// The numbers of the voiced frames. `features` are not yet normalised.
std::vector<int32> VoicedFrames(ConstMatrixView features, const VadOptions &options);

/// Normalises with the statistics of all frames, and then keeps the voiced ones, as far as
/// `options` ask for either. `speaker` serves CmvnScope::kSpeaker.
Matrix NormalizeAndSelect(Matrix features, const FeatureOptions &options,
                          const CmvnStats &speaker = {});

}  // namespace nnetkit
