#include "matrix/features/normalization.h"

#include <algorithm>
#include <cmath>

#include "matrix/error.h"

namespace nnetkit {
namespace {

/// The frames [first, end) that normalise frame t. Near the end, the window slides back to fit.
std::pair<int64, int64> WindowAround(int64 t, int64 total, const SlidingWindow &window) {
  int64 first = std::max<int64>(t - (window.center ? window.frames / 2 : window.frames), 0);
  const int64 end =
      window.center ? first + window.frames : std::max<int64>(t + 1, window.min_frames);
  if (end > total) first = std::max<int64>(first - (end - total), 0);
  return {first, std::min(end, total)};
}

}  // namespace

void CmvnStats::Add(ConstMatrixView features, double weight) {
  if (features.Empty()) return;
  if (origin_.empty()) {
    origin_.assign(features.data, features.data + features.cols);
    sums_ = squares_ = std::vector<double>(features.cols);
  }
  assert(std::ssize(origin_) == features.cols);
  count_ += weight * features.rows;
  for (int32 r = 0; r < features.rows; ++r) {
    for (int32 c = 0; c < features.cols; ++c) {
      const double value = double{features(r, c)} - origin_[c];
      sums_[c] += weight * value;
      squares_[c] += weight * value * value;
    }
  }
}

void CmvnStats::Apply(MatrixView features, bool norm_vars, double variance_floor) const {
  if (features.Empty()) return;
  assert(count_ > 0 && std::ssize(origin_) == features.cols);
  for (int32 c = 0; c < features.cols; ++c) {
    const double mean = sums_[c] / count_;
    const double variance = std::max(squares_[c] / count_ - mean * mean, variance_floor);
    const double scale = norm_vars ? 1 / std::sqrt(variance) : 1;
    for (int32 r = 0; r < features.rows; ++r) {
      features(r, c) = static_cast<float>((double{features(r, c)} - origin_[c] - mean) * scale);
    }
  }
}

SlidingCmvn::SlidingCmvn(const SlidingWindow &window, bool norm_vars)
    : window_(window), norm_vars_(norm_vars) {
  if (window.frames < 1) Fail("--cmn-window must be at least 1, got {}", window.frames);
}

Matrix SlidingCmvn::Advance(ConstMatrixView features, bool last) {
  constexpr double kVarianceFloor = 1e-10;
  const int32 dim = features.cols;
  for (int32 r = 0; r < features.rows; ++r) {
    recent_.insert(recent_.end(), features.Row(r), features.Row(r) + dim);
  }
  const int64 total = dropped_ + std::ssize(recent_) / dim;
  const auto rows = [&](int64 first, int64 end) {
    return ConstMatrixView{recent_.data() + (first - dropped_) * dim,
                           static_cast<int32>(end - first), dim, dim};
  };
  int64 ready = last ? total : next_;
  while (ready < total && WindowAround(ready, INT64_MAX, window_).second <= total) ++ready;

  Matrix result(rows(next_, ready));
  for (int32 r = 0; next_ < ready; ++next_, ++r) {
    const auto [first, end] = WindowAround(next_, total, window_);
    stats_.Add(rows(std::exchange(end_, end), end));
    stats_.Add(rows(std::exchange(first_, first), first), -1);
    stats_.Apply(result.View().RowRange(r, 1), norm_vars_, kVarianceFloor);
  }
  // Rows go a window's worth at a time, so that each is moved about once.
  if (first_ - dropped_ > window_.frames) {
    recent_.erase(recent_.begin(), recent_.begin() + (first_ - dropped_) * dim);
    dropped_ = first_;
  }
  return result;
}

std::vector<int32> VoicedFrames(ConstMatrixView features, const VadOptions &options) {
  const int64 frames = features.rows, context = options.frames_context;
  if (context < 0) Fail("--vad-frames-context must be at least 0, got {}", context);
  double sum = 0;
  for (int32 t = 0; t < frames; ++t) sum += features(t, 0);
  const double mean = sum / static_cast<double>(std::max<int64>(frames, 1));
  const auto threshold =
      static_cast<float>(options.energy_threshold + options.energy_mean_scale * mean);

  std::vector<int32> loud_before(frames + 1);
  for (int32 t = 0; t < frames; ++t)
    loud_before[t + 1] = loud_before[t] + (features(t, 0) > threshold);
  std::vector<int32> voiced;
  for (int32 t = 0; t < frames; ++t) {
    const int64 first = std::max<int64>(t - context, 0), end = std::min(t + context + 1, frames);
    const auto loud = static_cast<float>(loud_before[end] - loud_before[first]);
    if (loud >= options.proportion_threshold * static_cast<float>(end - first)) voiced.push_back(t);
  }
  return voiced;
}

Matrix NormalizeAndSelect(Matrix features, const FeatureOptions &options,
                          const CmvnStats &speaker) {
  const auto voiced = options.vad ? VoicedFrames(features, *options.vad) : std::vector<int32>();
  if (options.cmvn == CmvnScope::kUtterance) {
    CmvnStats stats;
    stats.Add(features);
    stats.Apply(features, options.norm_vars);
  } else if (options.cmvn == CmvnScope::kSpeaker) {
    speaker.Apply(features, options.norm_vars);
  } else if (options.cmvn == CmvnScope::kSliding) {
    features = SlidingCmvn(options.cmn_window, options.norm_vars).Advance(features, true);
  }
  if (!options.vad) return features;
  int32 kept = 0;
  for (const int32 t : voiced) {
    if (kept < t) std::ranges::copy(features.Row(t), features.Row(kept).begin());
    ++kept;
  }
  features.ResizeRows(kept);
  return features;
}

}  // namespace nnetkit
