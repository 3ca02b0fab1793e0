#include "nnet/inference/running-moments.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace nnetkit {

void RunningMoments::Add(int32 t, ConstVectorView values) {
  frames_->resize(size_++);
  frames_->push_back({t, {values.begin(), values.end()}});
}

int64 RunningMoments::FirstFrom(int32 t) const {
  const auto first = frames_->begin();
  return std::partition_point(first, first + size_,
                              [&](const Frame &frame) { return frame.t < t; }) -
         first;
}

/// A range that runs backwards counts with the opposite sign.
void RunningMoments::Accumulate(int64 first, int64 end, double sign) {
  if (end < first) return Accumulate(end, first, -sign);
  if (sign < 0) removed_ += end - first;
  for (int64 i = first; i < end; ++i) {
    const Vector &values = (*frames_)[i].values;
    for (size_t c = 0; c < values.size(); ++c) {
      const double square = double{values[c]} * values[c];
      sums_[c] += sign * values[c];
      squares_[c] += sign * square;
      if (sign < 0)
        largest_removed_[c] = std::isnan(square) ? INFINITY : std::max(largest_removed_[c], square);
    }
  }
}

int32 RunningMoments::Measure(IndexRange times, std::span<BaseFloat> mean,
                              std::span<BaseFloat> variance) {
  const int64 begin = FirstFrom(times.begin);
  const int64 end = FirstFrom(times.end);
  Accumulate(std::exchange(end_, end), end, 1);
  Accumulate(std::exchange(begin_, begin), begin, -1);

  // Subtraction leaves its rounding errors behind. Start afresh once the window has been replaced,
  // which doubles the work, or when a value has left that dwarfs the rest, or is not finite.
  constexpr double kDwarfs = 1e6;
  bool is_stale = removed_ > end - begin;
  for (size_t c = 0; c < squares_.size(); ++c)
    is_stale = is_stale || std::isinf(largest_removed_[c]) ||
               largest_removed_[c] > kDwarfs * std::abs(squares_[c]);
  if (is_stale) {
    for (std::vector<double> *totals : {&sums_, &squares_, &largest_removed_})
      totals->assign(totals->size(), 0);
    removed_ = 0;
    Accumulate(begin, end, 1);
  }

  const double share = 1 / static_cast<double>(end - begin);
  for (size_t c = 0; c < sums_.size(); ++c) {
    const double average = sums_[c] * share;
    mean[c] = static_cast<BaseFloat>(average);
    variance[c] = static_cast<BaseFloat>(std::max(squares_[c] * share - average * average, 0.0));
  }
  return static_cast<int32>(end - begin);
}

void RunningMoments::Forget(int32 t) {
  const int64 count = std::min(FirstFrom(t), begin_);
  frames_->erase(frames_->begin(), frames_->begin() + count);
  size_ -= count;
  begin_ -= count;
  end_ -= count;
}

}  // namespace nnetkit
