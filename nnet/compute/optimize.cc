#include "nnet/compute/optimize.h"

#include <algorithm>
#include <functional>

#include "nnet/components/affine.h"
#include "nnet/compute/graph-order.h"
#include "nnet/compute/prepare.h"

namespace nnetkit {
namespace {

/// The step's only read, if it has one, unconditional and at its own time.
const Read *SoleRead(const Step &step) {
  if (step.parts.size() != 1 || step.parts[0].expr.kind != Expr::Kind::kRead) return nullptr;
  const Read &read = step.parts[0].expr.read;
  return read.time.IsIdentity() ? &read : nullptr;
}

Part WholeOf(const Graph &graph, int32 step) {
  return {graph.steps[step].dim, {.read = {.step = step}}};
}

int32 AddStep(Graph &graph, Step step) {
  graph.steps.push_back(std::move(step));
  return static_cast<int32>(graph.steps.size()) - 1;
}

/// Finds the steps that one reader may absorb.
class Absorbable {
 public:
  explicit Absorbable(Graph &graph)
      : graph_(graph), readers_(graph.steps.size()), loop_(graph.steps.size(), nullptr) {
    for (const Step &step : graph.steps)
      ForEachRead(step, [&](const Read &read) { ++readers_[read.step]; });
    for (const Group &group : graph.groups) {
      if (group.IsLoop())
        std::fill_n(loop_.begin() + group.steps.begin, group.steps.Size(), &group);
    }
  }

  /// The source of `expr`, if step `s` alone reads it, whole, at its own time and in its own loop.
  Step *Through(int32 s, const Expr &expr) const {
    if (expr.kind != Expr::Kind::kRead || graph_.steps[s].parts.size() != 1) return nullptr;
    const Read &read = expr.read;
    Step &source = graph_.steps[read.step];
    const bool is_private = readers_[read.step] == 1 && loop_[read.step] == loop_[s];
    const bool is_whole = read.time.IsIdentity() && graph_.steps[s].parts[0].dim == source.dim;
    return is_private && is_whole ? &source : nullptr;
  }

 private:
  Graph &graph_;
  std::vector<int32> readers_;
  std::vector<const Group *> loop_;
};

/// NoOp, and most dropouts outside training, become copies.
void SimplifyIdentities(Graph &graph) {
  for (Step &step : graph.steps) {
    const Component *component = step.GetComponent();
    const std::optional<ColumnMap> map = component ? component->AsColumnMap() : std::nullopt;
    if (!map || std::count(map->scale.begin(), map->scale.end(), 1.0f) != step.dim ||
        std::count(map->offset.begin(), map->offset.end(), 0.0f) != step.dim) {
      continue;
    }
    step.op = op::Copy{};
  }
}

/// Readers of a mere copy read its source.
void SkipCopies(Graph &graph) {
  // Twice, since a delayed read in a loop comes before the copy that it reads.
  for (int32 sweep = 0; sweep < 2; ++sweep) {
    for (Step &step : graph.steps) {
      ForEachRead(step, [&](Read &read) {
        const Step &copy = graph.steps[read.step];
        const Read *inner = copy.Is<op::Copy>() ? SoleRead(copy) : nullptr;
        if (inner == nullptr) return;
        read = {inner->step, inner->col + read.col, inner->scale * read.scale, read.time};
      });
    }
  }
}

void FuseComponents(Graph &graph) {
  const Absorbable absorbable(graph);
  for (int32 s = 0; s < graph.NumSteps(); ++s) {
    Step &step = graph.steps[s];
    if (step.GetComponent() == nullptr || step.parts.empty()) continue;
    Step *first = absorbable.Through(s, step.parts[0].expr);
    if (first == nullptr || first->GetComponent() == nullptr || SoleRead(step)->scale != 1)
      continue;
    std::unique_ptr<Component> fused = first->GetComponent()->FusedWith(*step.GetComponent());
    if (fused == nullptr) continue;
    step.parts = std::exchange(first->parts, {});
    op::Call &call = step.op.emplace<op::Call>(*fused);
    call.owned = std::move(fused);
  }
}

/// A tap is one unscaled read, which may be missing.
bool IsTap(const Expr &expr) {
  if (expr.kind == Expr::Kind::kIfDefined) return IsTap(expr.args[0]);
  return expr.kind == Expr::Kind::kRead && expr.read.scale == 1;
}

std::optional<op::Product> AsProduct(const Step &step) {
  op::Product product = {step.GetComponent(), step.ComponentIndex()};
  if (product.index < 0) return std::nullopt;
  if (const auto *weighted = dynamic_cast<const WeightedComponent *>(product.layer))
    product.convolution = weighted->AsConvolution();
  if (!product.convolution && !product.layer->AsLinearMap()) return std::nullopt;
  product.bias = MapOf(product).bias;
  return product;
}

void LowerProducts(Graph &graph) {
  for (int32 s = 0, count = graph.NumSteps(); s < count; ++s) {
    std::optional<op::Product> product = AsProduct(graph.steps[s]);
    if (!product) continue;
    std::vector<Part> parts = std::move(graph.steps[s].parts);
    const auto assembled = [&](std::vector<Part> input) {
      Step step{.name = graph.steps[s].name + "_input", .parts = std::move(input)};
      step.dim = step.InputDim();
      return WholeOf(graph, AddStep(graph, std::move(step)));
    };
    // A cell may lie across two parts of a frame.
    if (product->convolution && parts.size() != product->layer->Taps().size())
      parts = {assembled(parts)};
    for (int32 column = 0; Part & part : parts) {
      if (!IsTap(part.expr)) part = assembled({part});
      product->weight_columns.push_back(std::exchange(column, column + part.dim));
    }
    graph.steps[s].parts = std::move(parts);
    graph.steps[s].op = *std::move(product);
  }
}

/// The product of just those taps of `whole` that `chosen` picks, without a bias.
Step ProductOfTaps(const Step &whole, const auto &chosen) {
  const op::Product &all = *whole.As<op::Product>();
  Step step{.name = whole.name, .dim = whole.dim, .op = op::Product{all.layer, all.index}};
  for (size_t p = 0; p < whole.parts.size(); ++p) {
    if (!chosen(whole.parts[p])) continue;
    step.parts.push_back(whole.parts[p]);
    step.As<op::Product>()->weight_columns.push_back(all.weight_columns[p]);
  }
  return step;
}

/// W * [x, h] in a loop over h becomes W_x * x for all frames at once, added to W_h * h inside.
void HoistFromLoops(Graph &graph) {
  for (const Group &loop : graph.groups) {
    const auto is_inside = [&](const Part &part) {
      bool inside = false;
      ForEachRead(part.expr, [&](const Read &read) { inside = loop.Holds(read.step); });
      return inside;
    };
    for (int32 s = loop.steps.begin; loop.IsLoop() && s < loop.steps.end; ++s) {
      const Step &step = graph.steps[s];
      if (!step.Is<op::Product>() || step.As<op::Product>()->convolution ||
          std::all_of(step.parts.begin(), step.parts.end(), is_inside))
        continue;
      Step inside = ProductOfTaps(step, is_inside);
      Step outside = ProductOfTaps(step, std::not_fn(is_inside));
      outside.name += "_hoisted";
      outside.As<op::Product>()->bias = step.As<op::Product>()->bias;
      inside.parts.push_back(WholeOf(graph, AddStep(graph, std::move(outside))));
      inside.As<op::Product>()->has_addend = true;
      graph.steps[s] = std::move(inside);
    }
  }
}

/// Follows the product's own scale and offset with `map`. False if that differs between the cells
/// of a convolution.
bool Compose(op::Product &product, ColumnMap map) {
  const int32 outputs = MapOf(product).weights.rows;
  for (Vector *values : {&map.scale, &map.offset}) {
    if (!std::equal(values->begin() + outputs, values->end(), values->begin())) return false;
    values->resize(outputs);
  }
  const Vector scale = product.scale.ToHost();
  const Vector offset = product.offset.ToHost();
  for (size_t c = 0; c < scale.size(); ++c) {
    map.offset[c] += offset[c] * map.scale[c];
    map.scale[c] *= scale[c];
  }
  product.scale = CuVector(map.scale);
  product.offset = CuVector(map.offset);
  return true;
}

/// `step` reads the product `source` by the expression `through`. Makes the product do the step's
/// work as well, and returns true, if its epilogue has room: that is a ReLU, then a scale and an
/// offset, then an addend, each at most once and in this order.
bool ExtendEpilogue(Step &source, const Step &step, const Expr &through) {
  op::Product &product = *source.As<op::Product>();
  if (product.has_addend || through.read.scale != 1) return false;
  const Expr &input = step.parts[0].expr;
  if (&input != &through) {  // The input is Sum(through, other), or Sum(other, through).
    const Expr &other = &through == input.args.data() ? input.args[1] : input.args[0];
    if (!step.Is<op::Copy>() || other.kind != Expr::Kind::kRead) return false;
    source.parts.push_back({step.dim, other});
    product.has_addend = true;
    return true;
  }
  if (step.GetComponent() == nullptr) return false;
  if (step.GetComponent()->IsRelu() && product.scale.Size() == 0) {
    product.relu = true;
    return true;
  }
  const std::optional<ColumnMap> map = step.GetComponent()->AsColumnMap();
  return map && Compose(product, *map);
}

void FuseEpilogues(Graph &graph) {
  const Absorbable absorbable(graph);
  for (int32 s = 0; s < graph.NumSteps(); ++s) {
    Step &step = graph.steps[s];
    if (step.parts.empty() || graph.IsOutput(s)) continue;
    const Expr &input = step.parts[0].expr;
    for (const Expr &through : input.kind == Expr::Kind::kSum ? input.args : std::span(&input, 1)) {
      Step *source = absorbable.Through(s, through);
      if (source == nullptr || !source->Is<op::Product>() ||
          !ExtendEpilogue(*source, step, through))
        continue;
      source->name = step.name;
      step = std::exchange(*source, {});
      break;
    }
  }
}

std::optional<Context> ReceptiveFieldOf(const Graph &graph, const Step &step) {
  if (step.Is<op::Features>()) return Context{};
  if (!step.Is<op::Product>() && !step.Is<op::Copy>()) return std::nullopt;
  std::optional<Context> field;
  for (const Part &part : step.parts) {
    if (part.expr.kind != Expr::Kind::kRead) return std::nullopt;
    const Read &read = part.expr.read;
    if (read.time.IsFixed()) continue;
    const std::optional<Context> &source = graph.steps[read.step].receptive_field;
    if (!source || !read.time.IsShift()) return std::nullopt;
    const Context shifted = {source->left - read.time.Shift(), source->right + read.time.Shift()};
    field = Widest(field.value_or(shifted), shifted);
  }
  return field;
}

/// Beyond an utterance's ends the features repeat, and so does a step whose receptive field lies
/// wholly there. Knowing the receptive fields, the planner computes such a value once.
void ShareRepeatedEdges(Graph &graph) {
  for (int32 s = 0; s < graph.NumSteps(); ++s) {
    if (!graph.IsOutput(s))
      graph.steps[s].receptive_field = ReceptiveFieldOf(graph, graph.steps[s]);
  }
}

void RunPasses(Graph &graph, std::initializer_list<void (*)(Graph &)> passes) {
  for (const auto pass : passes) {
    pass(graph);
    OrderSteps(graph);
  }
}

}  // namespace

Graph TrainingGraph(const Nnet &nnet, const GraphEnds &ends) {
  Graph graph = BuildGraph(nnet, ends);
  RunPasses(graph, {SkipCopies, FuseComponents});
  return graph;
}

void OptimizeForInference(Graph &graph, Nnet *spent) {
  const LayerInputs inputs = InputsToPrepareFor(graph, spent);
  RunPasses(graph, {SimplifyIdentities, SkipCopies, FuseComponents, LowerProducts, HoistFromLoops,
                    FuseEpilogues, ShareRepeatedEdges});
  PrepareProducts(graph, inputs, spent);
}

}  // namespace nnetkit
