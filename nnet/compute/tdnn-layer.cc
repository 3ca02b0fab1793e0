// The three products of a TDNN layer in training.

#include "nnet/compute/tdnn-layer.h"

#include <algorithm>

#include "nnet/components/common.h"

namespace nnetkit {
namespace {

CuMatrix SideBySide(const std::vector<MappedRows> &taps) {
  const int32 cols = taps[0].matrix.cols;
  CuMatrix joined(static_cast<int32>(taps[0].rows.size), static_cast<int32>(taps.size()) * cols,
                  Init::kUndefined);
  for (int32 j = 0; j < std::ssize(taps); ++j)
    cu::Run(cu::CopyRows{.in = taps[j], .out = joined.View().ColRange(j * cols, cols)});
  return joined;
}

}  // namespace

std::vector<MappedRows> TdnnLayer::Through(IndexList PlannedTap::*map, CuConstView matrix) const {
  std::vector<MappedRows> taps;
  for (const PlannedTap &tap : taps_) taps.push_back({matrix, plan_[tap.*map]});
  return taps;
}

void TdnnLayer::Propagate(CuConstView source, CuView out) const {
  const std::vector<MappedRows> taps = Through(&PlannedTap::rows, source);
  cu::Run(cu::Product{
      .taps = taps, .weights = map_.weights, .epilogue = {.bias = map_.bias}, .out = out});
}

void TdnnLayer::Backprop(CuConstView out_deriv, BaseFloat beta, CuView source_deriv) const {
  // The last tap's inverse reads the earliest frame, and Winograd's filtering wants that first.
  std::vector<MappedRows> taps = Through(&PlannedTap::inverse, out_deriv);
  std::ranges::reverse(taps);
  const auto count = static_cast<int32>(taps.size());
  const int32 in = source_deriv.cols, out = out_deriv.cols;
  CuMatrix transposed(in, count * out, Init::kUndefined);
  for (int32 j = 0; j < count; ++j) {
    cu::Run(cu::Transpose{map_.weights.ColRange(j * in, in),
                          transposed.View().ColRange((count - 1 - j) * out, out)});
  }
  cu::Run(cu::Product{
      .taps = taps,
      .weights = transposed,
      .epilogue = {.addend = {beta == 0 ? CuView() : source_deriv}, .addend_scale = beta},
      .out = source_deriv});
}

void TdnnLayer::AddGradient(CuConstView source, CuConstView out_deriv,
                            std::span<Gradient> gradient) const {
  const CuView weights = gradient[0].value;
  const int32 in = source.cols, out = out_deriv.cols;
  if (in <= out) {
    const CuMatrix inputs = SideBySide(Through(&PlannedTap::rows, source));
    cu::Run(
        cu::MatMul{.a = out_deriv, .transpose_a = true, .b = inputs, .beta = 1, .out = weights});
  } else {
    const CuMatrix derivs = SideBySide(Through(&PlannedTap::inverse, out_deriv));
    CuMatrix stacked(derivs.NumCols(), in, Init::kUndefined);
    cu::Run(cu::MatMul{.a = derivs, .transpose_a = true, .b = source, .out = stacked});
    for (int32 j = 0; j < std::ssize(taps_); ++j)
      cu::Run(cu::Axpby{1, stacked.View().RowRange(j * out, out), 1, weights.ColRange(j * in, in)});
  }
  if (!map_.bias.Empty()) AddChannelSums({out}, out_deriv, gradient[1]);
  if (gradient[0].observer != nullptr)
    gradient[0].observer->Observe(SideBySide(Through(&PlannedTap::sampled, source)), out_deriv);
}

}  // namespace nnetkit
