#include "nnet/compute/narrowing-layer.h"

#include <algorithm>

#include "nnet/components/affine.h"

namespace nnetkit {

std::optional<NarrowingLayer> NarrowingLayer::Of(const Graph &graph, const Plan &plan, int32 s) {
  const Step &step = graph.steps[s];
  const PlannedStep &planned = plan.steps[s];
  const auto *layer = dynamic_cast<const WeightedComponent *>(step.GetComponent());
  if (layer == nullptr || !layer->AsLinearMap() || step.parts.size() < 2) return std::nullopt;
  const auto group = std::ranges::partition_point(
      graph.groups, [&](const Group &earlier) { return earlier.steps.end <= s; });
  const int32 source = step.parts[0].expr.read.step;
  const auto reads_source = [&](const Part &part) {
    return part.expr.kind == Expr::Kind::kRead && part.expr.read.step == source &&
           part.expr.read.scale == 1 && part.dim == graph.steps[source].dim;
  };
  if (group->IsLoop() || !std::ranges::all_of(step.parts, reads_source)) return std::nullopt;
  // The backward products cover all of the source's rows, so few of those may be unused.
  const int64 source_rows = plan.steps[source].NumRows();
  if (2 * int64{step.dim} > graph.steps[source].dim || source_rows == 0 ||
      4 * source_rows > 5 * int64{planned.NumRows()} || source_rows * step.dim > INT32_MAX)
    return std::nullopt;
  return NarrowingLayer(step, plan, planned, layer->Map());
}

void NarrowingLayer::Propagate(CuConstView source, CuView out) const {
  std::vector<MappedRows> taps;
  for (const std::vector<PlannedRead> &reads : planned_.parts) {
    const IndexList rows = reads[0].rows;
    taps.push_back({rows.Size() == 0 ? source.RowRange(0, out.rows) : source, plan_[rows]});
  }
  cu::Run(cu::Product{
      .taps = taps, .weights = map_.weights, .epilogue = {.bias = map_.bias}, .out = out});
}

/// The columns of all G_t alternate, as the rows of all W_t do once the weights are cut at the
/// taps.
CuMatrix NarrowingLayer::ScatterToTaps(CuConstView out_deriv, int32 source_rows) const {
  const auto num_taps = static_cast<int32>(planned_.parts.size());
  CuMatrix by_tap(num_taps, source_rows * step_.dim, Init::kUndefined);
  for (int32 t = 0; t < num_taps; ++t) {
    const CuView to = by_tap.View().RowRange(t, 1).Reshaped(step_.dim);
    const PlannedRead &read = planned_.parts[t][0];
    if (read.rows.Size() == 0) {
      cu::Run(cu::Axpby{.in = out_deriv, .out = to.RowRange(0, out_deriv.rows)});
      cu::Run(cu::Fill{.out = to.RowRange(out_deriv.rows, source_rows - out_deriv.rows)});
      continue;
    }
    const Scatter &scatter = read.scatters[0];
    const cu::SparseLines lines = {plan_[scatter.starts], plan_[scatter.sources]};
    if (lines.NumLines() < source_rows) cu::Run(cu::Fill{.out = to});
    if (lines.NumLines() > 0)
      cu::Run(cu::MixRows{1, out_deriv, lines, plan_[scatter.targets], 0, to});
  }
  CuMatrix alternating(source_rows, step_.dim * num_taps, Init::kUndefined);
  cu::Run(cu::Transpose{by_tap, alternating.View().Reshaped(num_taps)});
  return alternating;
}

void NarrowingLayer::Backprop(CuConstView source, CuConstView out_deriv, BaseFloat beta,
                              CuView source_deriv, std::span<Gradient> gradient) const {
  const CuMatrix scattered = ScatterToTaps(out_deriv, source.rows);
  if (!source_deriv.Empty()) {
    cu::Run(cu::MatMul{.a = scattered,
                       .b = map_.weights.Reshaped(source.cols),
                       .beta = beta,
                       .out = source_deriv});
  }
  if (gradient.empty()) return;
  cu::Run(cu::MatMul{.a = scattered,
                     .transpose_a = true,
                     .b = source,
                     .beta = 1,
                     .out = gradient[0].value.View().Reshaped(source.cols)});
  if (!map_.bias.Empty()) AddChannelSums({step_.dim}, out_deriv, gradient[1]);
}

}  // namespace nnetkit
