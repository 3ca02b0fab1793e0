#include "nnet/compute/prepare.h"

#include <malloc.h>

#include <numeric>
#include <set>

#include "nnet/components/affine.h"
#include "nnet/nnet.h"

namespace nnetkit {
namespace {

/// With fewer columns to a scale, a narrow product spends more on scales than it saves.
constexpr int32 kShortestSpan = 16;
constexpr int64 kWeightsPerTrim = 1 << 20;

WeightedComponent *WeightedAt(Nnet *nnet, int32 index) {
  return nnet == nullptr ? nullptr : dynamic_cast<WeightedComponent *>(&nnet->GetComponent(index));
}

std::span<const Part> TapsOf(const Step &step) {
  return std::span(step.parts).first(step.As<op::Product>()->weight_columns.size());
}

const Read &ReadOf(const Part &tap) {
  const Read *only = nullptr;
  ForEachRead(tap.expr, [&](const Read &read) { only = &read; });
  return *only;
}

/// See cu::PrepareWeights. None for a product that stays in float32, as one of raw features does:
/// their columns differ too much in size to share a scale.
std::vector<int32> SpansOf(const Step &step, const std::vector<bool> &raw) {
  const op::Product &product = *step.As<op::Product>();
  std::vector<int32> spans;
  const Read *previous = nullptr;
  for (const Part &tap : TapsOf(step)) {
    const Read &read = ReadOf(tap);
    if (raw[read.step]) return {};
    // Each span costs something for every output. So where those are the many, frames of one
    // source share a scale, though each is then converted once for each tap.
    const bool joins = previous != nullptr && previous->step == read.step &&
                       previous->col == read.col && step.dim >= 2 * tap.dim;
    (joins ? spans.back() : spans.emplace_back()) += tap.dim;
    previous = &read;
  }
  const int32 depth =
      product.convolution ? MapOf(product).weights.cols : std::reduce(spans.begin(), spans.end());
  if (product.convolution)
    spans.assign(product.convolution->NumTaps(), depth / product.convolution->NumTaps());
  if (depth < kShortestSpan * std::ssize(spans)) spans.clear();
  return spans;
}

std::unique_ptr<cu::PreparedWeights> Prepare(const Step &step, std::span<const int32> spans) {
  const op::Product &product = *step.As<op::Product>();
  const CuConstView all = MapOf(product).weights;
  const int32 depth = step.InputDim() - (product.has_addend ? step.dim : 0);
  if (product.convolution || depth == all.cols) return cu::PrepareWeights(all, spans);
  CuMatrix some(all.rows, depth, Init::kUndefined);
  for (int32 t = 0, to = 0; to < depth; to += step.parts[t++].dim) {
    CopyScaled(1, all.ColRange(product.weight_columns[t], step.parts[t].dim),
               some.View().ColRange(to, step.parts[t].dim));
  }
  return cu::PrepareWeights(some, spans);
}

}  // namespace

std::vector<bool> FindRawFeatures(const Graph &graph) {
  std::vector<bool> raw(graph.steps.size());
  for (int32 s = 0; s < graph.NumSteps(); ++s) {
    raw[s] = graph.steps[s].Is<op::Features>();
    if (graph.steps[s].Is<op::Copy>())
      ForEachRead(graph.steps[s], [&](const Read &read) { raw[s] = raw[s] || raw[read.step]; });
  }
  return raw;
}

LinearMap MapOf(const op::Product &product) {
  if (!product.convolution) return product.layer->AsLinearMap().value();
  return dynamic_cast<const WeightedComponent &>(*product.layer).Map();
}

void PrepareProducts(Graph &graph, Nnet *spent) {
  const std::vector<bool> raw = FindRawFeatures(graph);
  std::map<int32, std::vector<Step *>> users;
  for (Step &step : graph.steps) {
    if (const auto *product = step.As<op::Product>()) users[product->index].push_back(&step);
  }
  for (int64 spent_weights = 0; const auto &[index, steps] : users) {
    WeightedComponent *const layer = WeightedAt(spent, index);
    if (layer != nullptr) layer->Widen();
    std::map<std::array<std::vector<int32>, 3>, std::shared_ptr<const cu::PreparedWeights>> made;
    for (Step *step : steps) {
      op::Product &product = *step->As<op::Product>();
      const std::vector<int32> spans = SpansOf(*step, raw);
      std::vector<int32> widths;
      for (const Part &tap : TapsOf(*step)) widths.push_back(tap.dim);
      auto &weights = made[{product.weight_columns, widths, spans}];
      if (weights == nullptr) weights = Prepare(*step, spans);
      product.weights = weights;
    }
    if (layer == nullptr) continue;
    spent_weights += layer->Map().weights.Size();
    layer->DropWeights();
    // Stored weights were read into the heap, which would keep their pages beside the packed ones.
    if (spent_weights >= kWeightsPerTrim) {
      malloc_trim(0);
      spent_weights = 0;
    }
  }
}

void PrepareCalls(const Graph &graph, Nnet &spent) {
  std::set<int32> called;
  for (const Step &step : graph.steps) {
    if (step.ComponentIndex() >= 0) called.insert(step.ComponentIndex());
  }
  for (const int32 index : called) {
    WeightedComponent *const layer = WeightedAt(&spent, index);
    if (layer == nullptr) continue;
    layer->Widen();
    layer->PrepareOwnProduct();
  }
}

}  // namespace nnetkit
