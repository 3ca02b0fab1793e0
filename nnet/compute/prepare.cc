// Chooses each product's precision and spans, and has the back end pack its weights.

#include "nnet/compute/prepare.h"

#include <cmath>

#include "cudamatrix/active-device.h"
#include "nnet/components/affine.h"
#include "nnet/nnet.h"

namespace nnetkit {
namespace {

constexpr int64 kWeightsPerTrim = 1 << 20;

WeightedComponent *WeightedAt(Nnet *nnet, int32 index) {
  return nnet == nullptr ? nullptr : dynamic_cast<WeightedComponent *>(&nnet->GetComponent(index));
}

/// Null unless the component is a layer that is stored in int8.
const QuantizedWeights *StoredCodes(const Component &component) {
  const auto *layer = dynamic_cast<const WeightedComponent *>(&component);
  return layer != nullptr && layer->Stored() != nullptr ? layer->Stored()->Quantized() : nullptr;
}

bool InInt8() { return ActiveDevice().precision == Precision::kInt8; }

/// The columns of the layer's weights that the product uses, in spans that share a scale.
std::vector<IndexRange> SpansOf(const Step &step) {
  const op::Product &product = *step.As<op::Product>();
  std::vector<IndexRange> spans;
  if (product.convolution) {
    const int32 depth = MapOf(product).weights.cols, width = depth / product.convolution->NumTaps();
    for (int32 first = 0; first < depth; first += width) spans.push_back({first, first + width});
    return spans;
  }
  for (size_t t = 0; t < product.weight_columns.size(); ++t) {
    const int32 first = product.weight_columns[t];
    if (t == 0 || spans.back().end != first ||
        !SharesScale(step.parts[t - 1], step.parts[t], step.dim))
      spans.push_back({first, first});
    spans.back().end += step.parts[t].dim;
  }
  return spans;
}

/// In float32, or if `may_round`, in the active precision.
std::unique_ptr<cu::PreparedWeights> PrepareFloats(CuConstView all,
                                                   std::span<const IndexRange> spans,
                                                   bool may_round) {
  std::vector<int32> widths;
  int32 depth = 0;
  for (const IndexRange span : spans) {
    if (may_round) widths.push_back(span.Size());
    depth += span.Size();
  }
  if (depth == all.cols) return cu::PrepareWeights(all, widths);
  CuMatrix some(all.rows, depth, Init::kUndefined);
  for (int32 to = 0; const IndexRange span : spans) {
    CopyScaled(1, all.ColRange(span.begin, span.Size()), some.View().ColRange(to, span.Size()));
    to += span.Size();
  }
  return cu::PrepareWeights(some, widths);
}

/// A product that is waiting for its weights.
struct User {
  std::vector<IndexRange> spans;
  std::shared_ptr<const cu::PreparedWeights> *weights;
};

/// The products of one component.
struct Layer {
  const Component *component = nullptr;
  std::vector<User> users;
};

LinearMap MapOf(const Component &component) {
  const auto *weighted = dynamic_cast<const WeightedComponent *>(&component);
  return weighted != nullptr ? weighted->Map() : component.AsLinearMap().value();
}

/// `spent` is the layer's component, or null if the network is not to be changed.
void PrepareLayer(const Layer &layer, const LayerInput &input, WeightedComponent *spent) {
  const bool in_int8 = InInt8() && input.suits_low_precision;
  const QuantizedWeights *codes = in_int8 ? StoredCodes(*layer.component) : nullptr;
  if (codes == nullptr && spent != nullptr) spent->Widen();
  const CuConstView floats = MapOf(*layer.component).weights;
  QuantizedWeights fresh;
  if (codes == nullptr && in_int8)
    codes = &(fresh = Quantize(HostMirror(floats).View(), input.expected));
  for (const User &user : layer.users) {
    const User &first = *std::ranges::find(layer.users, user.spans, &User::spans);
    if (&first != &user) {
      *user.weights = *first.weights;
    } else {
      *user.weights = in_int8 ? cu::PrepareWeights(*codes, user.spans)
                              : PrepareFloats(floats, user.spans, input.suits_low_precision);
    }
  }
}

bool StoresCodes(const Nnet &nnet) {
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    if (StoredCodes(nnet.GetComponent(c)) != nullptr) return true;
  }
  return false;
}

/// Whether a step's values lose little as bfloat16s, beside what int8 does to them next: they come
/// from a ReLU and a scale, as after a BatchNorm, so no column's mean dwarfs its deviation.
bool SuitsBf16Rows(const Graph &graph, const Step &step) {
  constexpr int32 kFewestColumns = 256;
  constexpr float kLargestOffset = 8;
  const auto *product = step.As<op::Product>();
  if (product == nullptr || product->convolution || !product->weights->WritesBf16Rows() ||
      step.dim < kFewestColumns || !product->relu || product->scale.Size() == 0)
    return false;
  const auto *bypass = graph.steps[step.parts.back().expr.read.step].As<op::Product>();
  return (!product->has_addend || (bypass != nullptr && bypass->bf16.out)) &&
         std::ranges::all_of(product->offset.ToHost(),
                             [](float offset) { return std::abs(offset) <= kLargestOffset; });
}

/// Keeps wide values as bfloat16s where only products that can take them read them.
void ChooseBf16Rows(Graph &graph) {
  std::vector<bool> needs_floats(graph.steps.size());
  for (const Step &step : graph.steps) {
    const auto *product = step.As<op::Product>();
    const bool may_read =
        product != nullptr && !product->convolution && product->weights->ReadsBf16Rows();
    std::vector<Read> reads;
    ForEachRead(step, [&](const Read &read) { reads.push_back(read); });
    const std::span taps = std::span(reads).first(may_read ? product->weight_columns.size() : 0);
    const bool has_one_source =
        std::ranges::all_of(taps, [&](const Read &tap) { return tap.step == taps[0].step; });
    for (const Read &read : reads) {
      if (!may_read || !has_one_source || read.col != 0) needs_floats[read.step] = true;
    }
  }
  for (int32 s = 0; s < graph.NumSteps(); ++s) {
    Step &step = graph.steps[s];
    if (!needs_floats[s] && SuitsBf16Rows(graph, step)) step.As<op::Product>()->bf16.out = true;
  }
  for (Step &step : graph.steps) {
    auto *const product = step.As<op::Product>();
    for (size_t p = 0; product != nullptr && p < step.parts.size(); ++p) {
      ForEachRead(step.parts[p].expr, [&](const Read &read) {
        const auto *source = graph.steps[read.step].As<op::Product>();
        (p < product->weight_columns.size() ? product->bf16.taps : product->bf16.addend) =
            source != nullptr && source->bf16.out;
      });
    }
  }
}

}  // namespace

LinearMap MapOf(const op::Product &product) { return MapOf(*product.layer); }

LayerInputs InputsToPrepareFor(const Graph &graph, const Nnet *spent) {
  const bool stores_codes = InInt8() && spent != nullptr && StoresCodes(*spent);
  LayerInputs inputs;
  AddLayerInputs(graph, InInt8() && !stores_codes, inputs);
  for (auto &[index, input] : inputs) {
    if (stores_codes && StoredCodes(spent->GetComponent(index)) == nullptr)
      input.suits_low_precision = false;
  }
  return inputs;
}

void PrepareProducts(Graph &graph, const LayerInputs &inputs, Nnet *spent) {
  std::map<int32, Layer> layers;
  for (Step &step : graph.steps) {
    const int32 called = step.ComponentIndex();
    if (auto *product = step.As<op::Product>()) {
      layers[product->index].component = product->layer;
      layers[product->index].users.push_back({SpansOf(step), &product->weights});
    } else if (WeightedComponent *owner = called < 0 ? nullptr : WeightedAt(spent, called);
               owner != nullptr && owner->OwnProductWeights() != nullptr) {
      layers[called] = {owner, {{{{0, owner->Map().weights.cols}}, owner->OwnProductWeights()}}};
    }
  }
  for (int64 spent_weights = 0; const auto &[index, layer] : layers) {
    WeightedComponent *const component = WeightedAt(spent, index);
    // A program's own type of layer has no entry.
    PrepareLayer(layer, inputs.contains(index) ? inputs.at(index) : LayerInput{false}, component);
    if (component == nullptr) continue;
    spent_weights += component->Map().weights.Size();
    component->DropWeights();
    // The pool or the heap would keep the dropped weights' pages, beside the packed weights.
    if (spent_weights >= kWeightsPerTrim) {
      ReleaseSpareMemory();
      spent_weights = 0;
    }
  }
  ChooseBf16Rows(graph);
}

void PrepareCalls(const Graph &graph, Nnet &spent) {
  for (const Step &step : graph.steps) {
    if (step.ComponentIndex() < 0) continue;
    if (WeightedComponent *layer = WeightedAt(&spent, step.ComponentIndex())) layer->Widen();
  }
}

}  // namespace nnetkit
