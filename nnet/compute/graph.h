#pragma once

// The computation behind some outputs of a network, as steps in the order of execution. A graph
// knows no sequence lengths. Dim-range nodes, taps and the index x are gone: a node that is read at
// several values of x is one step for each. docs/architecture.md has an example and a glossary.

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cudamatrix/kernels/product.h"
#include "nnet/component.h"
#include "nnet/components/convolution.h"
#include "nnet/compute/time-map.h"

namespace nnetkit {

class Nnet;

/// `scale` times some columns of a step, from `col` on, at a mapped time.
struct Read {
  int32 step = 0;
  int32 col = 0;
  BaseFloat scale = 1;
  TimeMap time;
};

/// How a part combines its reads.
struct Expr {
  enum class Kind {
    kRead,
    kSum,
    kIfDefined,
    kFailover,
    kSwitch,  ///< Takes the argument number read.time(t), modulo their count.
  };

  Kind kind = Kind::kRead;
  Read read;
  std::vector<Expr> args;
};

/// Some columns of a step's input.
struct Part {
  int32 dim = 0;
  Expr expr;
};

/// What a step does with its input.
namespace op {

struct Copy {};
struct Features {};
struct Ivector {};
struct Missing {};  ///< An input that nothing supplies.

struct Constant {
  BaseFloat value = 0;
};

/// Runs a component.
struct Call {
  explicit Call(const Component &called, int32 index_in_nnet = -1)
      : component(&called),
        index(index_in_nnet),
        window(called.GetWindow()),
        stage_length(called.StageLength()) {}

  const Component *component;
  int32 index;                             ///< In the Nnet; -1 for a fused component.
  std::shared_ptr<const Component> owned;  ///< Behind `component`, if the Nnet does not hold it.
  std::optional<Window> window;
  std::optional<int32> stage_length;
};

/// A linear component and the steps after it, run as one cu::Product. Each part is a tap.
struct Product {
  const Component *layer = nullptr;
  int32 index = -1;                   ///< Of the layer, in the Nnet.
  std::vector<int32> weight_columns;  ///< Where each tap starts in the layer's weights.
  std::shared_ptr<const cu::PreparedWeights> weights;
  /// The bias, scale and offset of a convolution have a value for each filter.
  std::optional<Convolution> convolution;
  CuConstVectorView bias;
  bool relu = false;
  CuVector scale;
  CuVector offset;
  bool has_addend = false;  ///< The last part is then the addend, and not a tap.
  cu::Bf16Rows bf16;
};

}  // namespace op

/// Frames before and after a time.
struct Context {
  int32 left = 0;
  int32 right = 0;
};

/// Steps whose rows line up in time have one axis. The axis that a stage starts is numbered by its
/// length.
inline constexpr int32 kInputAxis = 0;
inline constexpr int32 kAnyAxis = -1;  ///< Of a step that is the same at all times.

/// One matrix of values, and the operation that fills it.
struct Step {
  std::string name;
  int32 dim = 0;
  std::vector<Part> parts;
  std::variant<op::Copy, op::Features, op::Ivector, op::Missing, op::Constant, op::Call,
               op::Product>
      op;
  int32 axis = kInputAxis;
  /// If set, the value at time t depends only on the features in [t - left, t + right], and in the
  /// same way at every t.
  std::optional<Context> receptive_field;

  template <class Op>
  bool Is() const {
    return std::holds_alternative<Op>(op);
  }
  /// Null if the step does something else.
  template <class Op>
  Op *As() {
    return std::get_if<Op>(&op);
  }
  template <class Op>
  const Op *As() const {
    return std::get_if<Op>(&op);
  }

  // The members of an op::Call; for any other step null, -1 or nothing.
  const Component *GetComponent() const;
  int32 ComponentIndex() const;
  std::optional<Window> GetWindow() const;
  std::optional<int32> StageLength() const;

  int32 InputDim() const;
};

/// Consecutive steps: a single one, or a loop.
struct Group {
  IndexRange steps;
  /// In a loop, the shortest time offset by which its steps read each other: -3 for an LSTM that
  /// reads its own output at t - 3, and positive if the loop runs backwards. Otherwise 0.
  int32 delay = 0;

  bool IsLoop() const { return delay != 0; }
  bool Holds(int32 step) const { return step >= steps.begin && step < steps.end; }
};

/// The Nnet must outlive its graph.
struct Graph {
  std::vector<Step> steps;
  /// The steps of the outputs, in the order of the request. No step reads them.
  std::vector<int32> outputs;
  std::vector<Group> groups;
  int32 modulus = 1;
  /// No path through the graph, each loop taken once, moves further in time.
  int32 reach = 0;
  std::map<int32, Context> contexts;  ///< What each axis is padded with.

  const Step &Output(size_t n = 0) const { return steps[outputs[n]]; }
  bool IsOutput(int32 step) const { return std::count(outputs.begin(), outputs.end(), step) > 0; }
  int32 NumSteps() const { return static_cast<int32>(steps.size()); }
  Context ContextOf(int32 axis) const;
  /// The first step of that kind, or null.
  template <class Op>
  const Step *Find() const {
    const auto found =
        std::find_if(steps.begin(), steps.end(), [](const Step &step) { return step.Is<Op>(); });
    return found == steps.end() ? nullptr : &*found;
  }
  bool HasStages() const;
  bool HasLoops() const;
};

/// The nodes at which a graph starts and ends.
struct GraphEnds {
  /// Nodes of any kind, on one time axis. They share their steps, and are computed at the same
  /// times.
  std::vector<std::string> outputs = {"output"};
  /// The input nodes that take a row for each frame, and one for each sequence.
  std::string features = "input";
  std::string ivector = "ivector";
};

Graph BuildGraph(const Nnet &nnet, const GraphEnds &ends = {});

/// Visits each Read of an Expr, or of a Step.
template <class Holder>
void ForEachRead(Holder &holder, const auto &visit) {
  if constexpr (requires { holder.parts; }) {
    for (auto &part : holder.parts) ForEachRead(part.expr, visit);
  } else {
    if (holder.kind == Expr::Kind::kRead) visit(holder.read);
    for (auto &arg : holder.args) ForEachRead(arg, visit);
  }
}

inline Context Widest(Context a, Context b) {
  return {std::max(a.left, b.left), std::max(a.right, b.right)};
}

/// The axis of a step's input. A step that ends a stage has another for its output.
int32 InputAxis(const Graph &graph, const Step &step);

/// The times that a window spans, for its output at `t`.
inline IndexRange WindowAt(const Window &window, int32 t) {
  const int32 start = RoundDown(t, window.period);
  return {start - window.left, start + window.right + 1};
}

/// One line for each step.
std::string ToString(const Graph &graph);

}  // namespace nnetkit
