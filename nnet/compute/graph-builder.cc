// Turns the nodes that the outputs depend on into steps.

#include <algorithm>
#include <deque>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/compute/context.h"
#include "nnet/compute/graph-order.h"
#include "nnet/compute/graph.h"
#include "nnet/limits.h"
#include "nnet/nnet.h"

namespace nnetkit {
namespace {

/// A limit, since a recurrence over x would add steps for ever.
constexpr size_t kMostCopiesForX = 10'000;

/// Where a term is evaluated: at a mapped time, and at one x.
struct Position {
  TimeMap time;
  int32 x = 0;
};

class GraphBuilder {
 public:
  GraphBuilder(const Nnet &nnet, const GraphEnds &ends) : nnet_(nnet), ends_(ends) {}

  void Build(Graph &graph) {
    for (const std::string &name : ends_.outputs) {
      const Node &output = nnet_.GetNode(name);
      const Descriptor itself = {Term{.node = name}};
      const Descriptor &input = output.kind == Node::Kind::kOutput ? output.input : itself;
      graph.outputs.push_back(AddStep({name, nnet_.OutputDim(output), Lower(input, {})}));
    }
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto [node, x] = pending_.front();
      InContext(Describe(*node), [this, node = node, x = x] { Define(*node, x); });
    }
    std::move(steps_.begin(), steps_.end(), std::back_inserter(graph.steps));
  }

 private:
  int32 AddStep(Step step) {
    steps_.push_back(std::move(step));
    return static_cast<int32>(steps_.size()) - 1;
  }

  int32 StepOf(const Node &node, int32 x) {
    const auto [entry, is_new] = step_of_.try_emplace({&node, x});
    if (is_new) {
      if (step_of_.size() > nnet_.Nodes().size() + kMostCopiesForX) {
        Fail("it is read at too many values of x, as by a recurrence over x");
      }
      const std::string name = x == 0 ? node.name : fmt::format("{} at x={}", node.name, x);
      entry->second = AddStep({.name = name, .dim = nnet_.OutputDim(node)});
      pending_.push_back(entry->first);
    }
    return entry->second;
  }

  void Define(const Node &node, int32 x) {
    Step &step = steps_[StepOf(node, x)];
    if (node.kind == Node::Kind::kInput) {
      step.op = op::Missing{};
      if (x == 0 && node.name == ends_.features) step.op = op::Features{};
      if (x == 0 && node.name == ends_.ivector) step.op = op::Ivector{};
      return;
    }
    const int32 index = nnet_.ComponentIndex(node);
    const Component &component = nnet_.GetComponent(index);
    if ((component.Properties() & kDistributes) != 0) {
      const int32 blocks = component.InputDim() / step.dim;
      const int32 first = RoundDown(x, blocks);
      const Read block = {.step = Assembled(node, first / blocks), .col = (x - first) * step.dim};
      step.parts = {{step.dim, {.read = block}}};
      return;
    }
    step.op = op::Call(component, index);
    if ((component.Properties() & kNeedsNoInput) == 0) step.parts = Spliced(node, x, component);
  }

  /// A step that holds the node's whole input.
  int32 Assembled(const Node &node, int32 x) {
    Step step{.name = node.name + "_input", .parts = Lower(node.input, {.x = x})};
    step.dim = step.InputDim();
    return AddStep(std::move(step));
  }

  std::vector<Part> Spliced(const Node &node, int32 x, const Component &component) {
    const std::vector<Tap> taps = component.Taps();
    if (taps.size() == 1 && taps[0].offset == 0 && taps[0].required)
      return Lower(node.input, {.x = x});
    if (std::ssize(taps) * component.InputDim() > kMaxDim) Fail("its taps have too many columns");
    const int32 input = Assembled(node, x);
    std::vector<Part> parts;
    for (const Tap &tap : taps) {
      Expr expr{.read = {.step = input}};
      expr.read.time.Offset(tap.offset);
      if (!tap.required) expr = {.kind = Expr::Kind::kIfDefined, .args = {expr}};
      parts.push_back({component.InputDim(), expr});
    }
    return parts;
  }

  std::vector<Part> Lower(const Descriptor &descriptor, const Position &at) {
    std::vector<Part> parts;
    for (const Term &term : descriptor) parts.push_back({nnet_.Dim(term), Lower(term, at)});
    return parts;
  }

  Expr Lower(const Term &term, Position at) {
    switch (term.kind) {
      case Term::Kind::kNode:
        return {.read = ReadOf(term, at)};
      case Term::Kind::kConst:
        return {.read = {.step = AddStep({"Const", term.number, {}, op::Constant{term.value}})}};
      case Term::Kind::kSum:
        return LowerAll(Expr::Kind::kSum, term, at);
      case Term::Kind::kFailover:
        return LowerAll(Expr::Kind::kFailover, term, at);
      case Term::Kind::kIfDefined:
        return LowerAll(Expr::Kind::kIfDefined, term, at);
      case Term::Kind::kSwitch:
        return LowerAll(Expr::Kind::kSwitch, term, at);
      case Term::Kind::kOffset:
        at.time.Offset(term.number);
        at.x += term.x_offset;
        if (std::abs(at.x) > kMaxTimeOffset) Fail("it reads x={}, which is too far", at.x);
        break;
      case Term::Kind::kRound:
        at.time.Round(term.number);
        break;
      case Term::Kind::kReplaceT:
        at.time.Fix(term.number);
        break;
      case Term::Kind::kReplaceX:
        at.x = term.number;
        break;
    }
    return Lower(term.args[0], std::move(at));
  }

  Expr LowerAll(Expr::Kind kind, const Term &term, const Position &at) {
    Expr expr{.kind = kind, .read = {.time = at.time}};
    for (const Term &arg : term.args) expr.args.push_back(Lower(arg, at));
    return expr;
  }

  Read ReadOf(const Term &term, const Position &at) {
    const Node &node = nnet_.GetNode(term.node);
    const Node &source =
        node.kind == Node::Kind::kDimRange ? nnet_.GetNode(node.input[0].node) : node;
    return {StepOf(source, at.x), node.dim_offset, term.value, at.time};
  }

  const Nnet &nnet_;
  const GraphEnds &ends_;
  std::deque<Step> steps_;  // References to a step survive the adding of others.
  std::map<std::pair<const Node *, int32>, int32> step_of_;
  std::deque<std::pair<const Node *, int32>> pending_;
};

}  // namespace

Graph BuildGraph(const Nnet &nnet, const GraphEnds &ends) {
  Graph graph{.modulus = nnet.Modulus()};
  GraphBuilder(nnet, ends).Build(graph);
  OrderSteps(graph);
  graph.reach = TotalReach(graph);
  graph.contexts = MeasureContexts(graph);
  return graph;
}

}  // namespace nnetkit
