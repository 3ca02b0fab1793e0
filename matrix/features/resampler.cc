// A polyphase filter, whose phases are made as they are first needed.

#include "matrix/features/resampler.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "matrix/error.h"

namespace nnetkit {

Resampler::Resampler(int32 from_rate, int32 to_rate)
    : phases_(to_rate / std::gcd(from_rate, to_rate)),
      period_(from_rate / std::gcd(from_rate, to_rate)),
      cutoff_(0.99 * 0.5 * std::min(from_rate, to_rate) / from_rate) {
  if (to_rate > kLargestUpsampling * from_rate) {
    Fail("the audio is at {} Hz, too far below {} to resample", from_rate, to_rate);
  }
}

const Resampler::Filter &Resampler::FilterOf(int64 phase) {
  using std::numbers::pi;
  constexpr double kZeroCrossings = 6;
  if (phase < std::ssize(filters_)) return filters_[phase];
  // Times are in input samples.
  const double reach = kZeroCrossings / (2 * cutoff_);
  const double time = static_cast<double>(phase * period_) / static_cast<double>(phases_);
  Filter &filter = filters_.emplace_back();
  filter.first_input = static_cast<int64>(std::ceil(time - reach));
  for (double t = static_cast<double>(filter.first_input) - time; t < reach; t += 1) {
    const double sinc =
        std::abs(t) < 1e-9 ? 2 * cutoff_ : std::sin(2 * pi * cutoff_ * t) / (pi * t);
    filter.weights.push_back(static_cast<float>(sinc * 0.5 * (1 + std::cos(pi * t / reach))));
  }
  return filter;
}

Vector Resampler::Advance(ConstVectorView samples, bool last) {
  if (phases_ == period_) return {samples.begin(), samples.end()};
  recent_.insert(recent_.end(), samples.begin(), samples.end());
  const int64 total = dropped_ + std::ssize(recent_);
  const int64 num_outputs = DivideUp(total * phases_, period_);
  Vector outputs;
  int64 first = 0;
  for (; next_output_ < num_outputs; ++next_output_) {
    const auto &[first_input, weights] = FilterOf(next_output_ % phases_);
    first = first_input + next_output_ / phases_ * period_;
    const int64 end = first + std::ssize(weights);
    if (end > total && !last) break;
    float sum = 0;
    for (int64 s = std::max<int64>(first, 0); s < std::min(end, total); ++s) {
      sum += weights[s - first] * recent_[s - dropped_];
    }
    outputs.push_back(sum);
  }
  const int64 needed = std::clamp(first, dropped_, total);
  recent_.erase(recent_.begin(), recent_.begin() + (needed - dropped_));
  dropped_ = needed;
  return outputs;
}

}  // namespace nnetkit
