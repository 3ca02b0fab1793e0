// Finds saturated units, and nudges their derivatives.

#include "nnet/components/self-repair.h"

#include <algorithm>
#include <numeric>

#include "nnet/components/common.h"

namespace nnetkit {

UnitWatch::UnitWatch(const Rule &rule, ConstVectorView mean_slopes, double count)
    : function_(rule.function),
      dim_(static_cast<int32>(mean_slopes.size())),
      ones_(FilledVector(dim_, 1)),
      sums_(2, dim_) {
  if (count <= 0 || rule.scale == 0) return;
  const int32 block_dim = rule.block_dim > 0 ? rule.block_dim : dim_;
  std::vector<double> shared(block_dim);
  for (int32 c = 0; c < dim_; ++c)
    shared[c % block_dim] += double{mean_slopes[c]} * block_dim / dim_;
  Vector slopes(dim_);
  Vector offsets(dim_);
  for (int32 c = 0; c < dim_; ++c) {
    const bool is_flat = shared[c % block_dim] < rule.lower;
    if (!is_flat && shared[c % block_dim] <= rule.upper) continue;
    ++repaired_;
    // Towards an input of 0: by +-1 for a ReLU, by 1 - 2 y for a sigmoid, and by -y for a tanh.
    if (function_ != cu::Activation::kTanh) offsets[c] = is_flat ? rule.scale : -rule.scale;
    if (function_ == cu::Activation::kTanh) slopes[c] = -rule.scale;
    if (function_ == cu::Activation::kSigmoid) slopes[c] = -2 * rule.scale;
  }
  if (repaired_ == 0) return;
  nudge_slopes_ = CuVector(slopes);
  nudge_offsets_ = CuVector(offsets);
}

void UnitWatch::Observe(CuConstView out_value, CuView in_deriv) {
  frames_ += out_value.rows;
  CuMatrix slopes(out_value.rows, dim_, Init::kUndefined);
  cu::Run(cu::DiffActivate{function_, out_value, ones_.View().AsRows(out_value.rows), slopes});
  cu::Run(
      cu::ChannelSums{.layout = {dim_}, .a = out_value, .beta = 1, .sum = RowOf(sums_.View(), 0)});
  cu::Run(cu::ChannelSums{.layout = {dim_}, .a = slopes, .beta = 1, .sum = RowOf(sums_.View(), 1)});
  if (repaired_ == 0) return;
  cu::Run(cu::DiffChannelNorm{
      {dim_}, out_value, in_deriv, {}, ones_, nudge_slopes_, nudge_offsets_, in_deriv});
}

double UnitWatch::PoolInto(const Peers *peers, double count, VectorView mean_values,
                           VectorView mean_slopes) const {
  constexpr double kMinibatchesRemembered = 100;
  const Matrix host = ToHost(sums_);
  std::vector<double> sums(host.View().data, host.View().data + host.View().Size());
  sums.push_back(frames_);
  if (peers != nullptr) peers->Sum(sums);
  const double frames = sums.back();
  if (frames == 0 || !std::isfinite(std::accumulate(sums.begin(), sums.end(), 0.0))) return count;
  const double kept = std::clamp(count, 0.0, kMinibatchesRemembered * frames);
  for (int32 c = 0; c < dim_; ++c) {
    mean_values[c] = static_cast<BaseFloat>((kept * mean_values[c] + sums[c]) / (kept + frames));
    mean_slopes[c] =
        static_cast<BaseFloat>((kept * mean_slopes[c] + sums[dim_ + c]) / (kept + frames));
  }
  return kept + frames;
}

}  // namespace nnetkit
