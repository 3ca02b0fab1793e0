#pragma once

// Statistics pooling for a stream, in time that does not grow with the window.

#include <deque>
#include <memory>
#include <vector>

#include "cudamatrix/cu-view.h"
#include "matrix/matrix.h"

namespace nnetkit {

/// The mean and variance of a window that slides over a stream's frames. Moving it costs as much as
/// the frames that enter and leave.
///
/// A copy shares the frames, so it is cheap. Of a copy and its original, only one may be used again
/// once either has had Forget called, or once both have been added to.
class RunningMoments {
 public:
  explicit RunningMoments(int32 dim) : sums_(dim), squares_(dim) {}

  /// Frames must come in order of time.
  void Add(int32 t, ConstVectorView values);
  /// Sets the mean and variance of the frames at `times`, and returns the number of frames.
  int32 Measure(IndexRange times, std::span<BaseFloat> mean, std::span<BaseFloat> variance);
  /// No later window starts before `t`.
  void Forget(int32 t);

 private:
  struct Frame {
    int32 t;
    Vector values;
  };

  int64 FirstFrom(int32 t) const;
  void Accumulate(int64 first, int64 end, double sign);

  std::shared_ptr<std::deque<Frame>> frames_ = std::make_shared<std::deque<Frame>>();
  int64 size_ = 0;  ///< Any further frames were added by a copy that was then dropped.
  // The sums, in double precision, are of the frames [begin_, end_).
  int64 begin_ = 0;
  int64 end_ = 0;
  std::vector<double> sums_;
  std::vector<double> squares_;
  /// The frames that were taken out since the sums were last made afresh, and their largest square.
  int64 removed_ = 0;
  std::vector<double> largest_removed_ = std::vector<double>(sums_.size());
};

}  // namespace nnetkit
