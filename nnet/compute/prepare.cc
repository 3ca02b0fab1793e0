#include "nnet/compute/prepare.h"

#include "nnet/components/affine.h"
#include "nnet/nnet.h"

namespace nnetkit {
namespace {

std::vector<int32> TapWidths(const Step &step) {
  std::vector<int32> widths(step.As<op::Product>()->weight_columns.size());
  for (size_t t = 0; t < widths.size(); ++t) widths[t] = step.parts[t].dim;
  return widths;
}

std::unique_ptr<cu::PreparedWeights> Prepare(const Step &step) {
  const op::Product &product = *step.As<op::Product>();
  const CuConstView all = MapOf(product).weights;
  const int32 depth = step.InputDim() - (product.has_addend ? step.dim : 0);
  if (product.convolution || depth == all.cols) return cu::PrepareWeights(all);
  CuMatrix some(all.rows, depth, Init::kUndefined);
  for (int32 t = 0, to = 0; to < depth; to += step.parts[t++].dim) {
    CopyScaled(1, all.ColRange(product.weight_columns[t], step.parts[t].dim),
               some.View().ColRange(to, step.parts[t].dim));
  }
  return cu::PrepareWeights(some);
}

}  // namespace

LinearMap MapOf(const op::Product &product) {
  if (!product.convolution) return product.layer->AsLinearMap().value();
  return dynamic_cast<const WeightedComponent &>(*product.layer).Map();
}

void PrepareProducts(Graph &graph, Nnet *spent) {
  std::map<int32, std::vector<Step *>> users;
  for (Step &step : graph.steps) {
    if (const auto *product = step.As<op::Product>()) users[product->index].push_back(&step);
  }
  for (const auto &[index, steps] : users) {
    std::map<std::array<std::vector<int32>, 2>, std::shared_ptr<const cu::PreparedWeights>> made;
    for (Step *step : steps) {
      op::Product &product = *step->As<op::Product>();
      auto &weights = made[{product.weight_columns, TapWidths(*step)}];
      if (weights == nullptr) weights = Prepare(*step);
      product.weights = weights;
    }
    if (spent == nullptr) continue;
    if (auto *layer = dynamic_cast<WeightedComponent *>(&spent->GetComponent(index)))
      layer->DropWeights();
  }
}

}  // namespace nnetkit
