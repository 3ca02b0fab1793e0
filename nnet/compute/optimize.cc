#include "nnet/compute/optimize.h"

#include <algorithm>
#include <functional>

#include "cudamatrix/kernels.h"
#include "nnet/compute/graph-order.h"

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

void LowerProducts(Graph &graph) {
  for (int32 s = 0, count = graph.NumSteps(); s < count; ++s) {
    const Component *component = graph.steps[s].GetComponent();
    const std::optional<LinearMap> map = component ? component->AsLinearMap() : std::nullopt;
    if (!map) continue;
    std::vector<Part> parts = std::move(graph.steps[s].parts);
    for (Part &part : parts) {
      if (IsTap(part.expr)) continue;
      Step sum{.name = graph.steps[s].name + "_input", .dim = part.dim, .parts = {part}};
      part = WholeOf(graph, AddStep(graph, std::move(sum)));
    }
    graph.steps[s].parts = std::move(parts);
    graph.steps[s].op = op::Product{.weights = map->weights, .bias = map->bias};
  }
}

/// The product of just those taps of `whole` that `chosen` picks, without a bias.
Step ProductOfTaps(const Step &whole, const auto &chosen) {
  Step step{.name = whole.name, .dim = whole.dim};
  std::copy_if(whole.parts.begin(), whole.parts.end(), std::back_inserter(step.parts), chosen);
  op::Product &product = step.op.emplace<op::Product>();
  product.own_weights = CuMatrix(step.dim, step.InputDim(), Init::kUndefined);
  product.weights = product.own_weights;
  int32 from = 0;
  int32 to = 0;
  for (const Part &part : whole.parts) {
    if (chosen(part)) {
      cu::Run(cu::Axpby{.in = whole.As<op::Product>()->weights.ColRange(from, part.dim),
                        .out = product.own_weights.View().ColRange(to, part.dim)});
      to += part.dim;
    }
    from += part.dim;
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
      if (!step.Is<op::Product>() || std::all_of(step.parts.begin(), step.parts.end(), is_inside))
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

/// Follows the product's own scale and offset with `map`.
void Compose(op::Product &product, ColumnMap map) {
  const Vector scale = product.scale.ToHost();
  const Vector offset = product.offset.ToHost();
  for (size_t c = 0; c < scale.size(); ++c) {
    map.offset[c] += offset[c] * map.scale[c];
    map.scale[c] *= scale[c];
  }
  product.scale = CuVector(map.scale);
  product.offset = CuVector(map.offset);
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
  if (map) Compose(product, *map);
  return map.has_value();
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

std::optional<Context> FieldOf(const Graph &graph, const Step &step) {
  if (step.Is<op::Features>()) return Context{};
  if (!step.Is<op::Product>() && !step.Is<op::Copy>()) return std::nullopt;
  std::optional<Context> field;
  for (const Part &part : step.parts) {
    if (part.expr.kind != Expr::Kind::kRead) return std::nullopt;
    const Read &read = part.expr.read;
    if (read.time.IsFixed()) continue;
    const std::optional<Context> &source = graph.steps[read.step].field;
    if (!source || !read.time.IsShift()) return std::nullopt;
    const Context shifted = {source->left - read.time.Shift(), source->right + read.time.Shift()};
    field = Widest(field.value_or(shifted), shifted);
  }
  return field;
}

/// Beyond an utterance's ends the features repeat, and so does a step whose field lies wholly
/// there. Knowing the fields, the planner computes such a value once.
void ShareRepeatedEdges(Graph &graph) {
  for (int32 s = 0; s < graph.NumSteps(); ++s) {
    if (!graph.IsOutput(s)) graph.steps[s].field = FieldOf(graph, graph.steps[s]);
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

void OptimizeForInference(Graph &graph) {
  RunPasses(graph, {SimplifyIdentities, SkipCopies, FuseComponents, LowerProducts, HoistFromLoops,
                    FuseEpilogues, ShareRepeatedEdges});
  for (Step &step : graph.steps) {
    if (auto *product = step.As<op::Product>())
      product->prepared = cu::PrepareWeights(product->weights);
  }
}

}  // namespace nnetkit
