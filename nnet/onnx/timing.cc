// Works out each step's grid of times, from the output back.

#include "nnet/onnx/timing.h"

#include <algorithm>
#include <numeric>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/limits.h"

namespace nnetkit::exporter {
namespace {

void CheckForm(const Expr &expr) {
  if (expr.kind == Expr::Kind::kSwitch) Fail("it uses Switch");
  if (expr.kind == Expr::Kind::kIfDefined || expr.kind == Expr::Kind::kFailover) {
    Fail("it has an optional input (IfDefined, Failover or a time offset that is not required)");
  }
  for (const Expr &arg : expr.args) CheckForm(arg);
}

class TimingFinder {
 public:
  TimingFinder(const Graph &graph, bool xvector)
      : graph_(graph),
        xvector_(xvector),
        has_stages_(graph.HasStages()),
        only_at_zero_(graph.steps.size()),
        unpadded_(graph.steps.size()),
        timings_(graph.steps.size()) {}

  std::vector<StepTiming> Find(int32 stride) && {
    for (const Group &group : graph_.groups) {
      const int32 s = group.steps.begin;
      InStep(graph_.steps[s], [&] {
        if (group.IsLoop()) Fail("it is part of a recurrence");
        Classify(s);
      });
    }
    InStep(graph_.Output(), [&] { CheckOutput(); });
    Ask(graph_.outputs[0], {.stride = stride});
    for (int32 s = graph_.outputs[0]; s >= 0; --s) PassOnDemand(s);
    return std::move(timings_);
  }

 private:
  bool HasFrames(int32 s) const { return graph_.steps[s].axis != kAnyAxis && !only_at_zero_[s]; }

  void Classify(int32 s) {
    const Step &step = graph_.steps[s];
    if (step.Is<op::Missing>()) Fail("the only inputs are \"input\" and \"ivector\"");
    for (const Part &part : step.parts) CheckForm(part.expr);
    if (step.GetWindow() && (!xvector_ || has_stages_ || step.axis != kInputAxis)) {
      Fail("statistics are pooled only over a whole utterance, with --xvector");
    }
    bool reads_frames = false;
    const Step *single = nullptr;
    Grid exists = {-2 * kMaxTimeOffset, 1, 2 * kMaxTimeOffset};
    ForEachRead(step, [&](const Read &read) {
      CheckTime(read);
      if (read.time.IsFixed()) return;
      if (only_at_zero_[read.step]) single = &graph_.steps[read.step];
      if (!HasFrames(read.step)) return;
      reads_frames = true;
      const Grid source = unpadded_[read.step].Shifted(-read.time.Shift());
      exists = {std::max(exists.first, source.first), 1,
                std::min(exists.overhang, source.overhang)};
    });
    if (single != nullptr && (reads_frames || step.GetWindow() || step.StageLength())) {
      Fail("it reads {} at every frame, but that has a value only at t=0", Quoted(single->name));
    }
    only_at_zero_[s] = single != nullptr || step.GetWindow() || step.Is<op::Ivector>();
    if (reads_frames && !step.StageLength()) unpadded_[s] = exists;
  }

  void CheckTime(const Read &read) const {
    const std::string source = Quoted(graph_.steps[read.step].name);
    if (only_at_zero_[read.step] && read.time(0) != 0) {
      Fail("it reads {} at t={}, but that has a value only at t=0", source, read.time(0));
    }
    if (!HasFrames(read.step) || read.time.IsShift()) return;
    if (!read.time.IsFixed()) Fail("it reads {} through Round", source);
    if (!has_stages_) Fail("it reads {} at a fixed time, which is that of a chunk", source);
  }

  void CheckOutput() const {
    if (only_at_zero_.back() && !xvector_) Fail("it has a value only at t=0");
    const bool pools =
        has_stages_ || std::any_of(graph_.steps.begin(), graph_.steps.end(),
                                   [](const Step &step) { return step.GetWindow(); });
    if (xvector_ && !pools) Fail("it does not pool over time, as --xvector needs");
  }

  void Ask(int32 s, Grid grid) {
    if (HasFrames(s)) timings_[s].output = Union(timings_[s].output.value_or(grid), grid);
  }

  void PassOnDemand(int32 s) {
    const Step &step = graph_.steps[s];
    StepTiming &timing = timings_[s];
    timing.input = timing.output;
    if (step.StageLength()) timing.input = Grid{};
    if (step.GetWindow()) timing.input = unpadded_[s];
    ForEachRead(step, [&](const Read &read) { Ask(read.step, SourceGrid(read, timing.input)); });
  }

  const Graph &graph_;
  bool xvector_;
  bool has_stages_;
  std::vector<bool> only_at_zero_;
  /// Where each step's input exists if the features are not padded.
  std::vector<Grid> unpadded_;
  std::vector<StepTiming> timings_;
};

}  // namespace

Grid Union(Grid a, Grid b) {
  return {std::min(a.first, b.first), std::gcd(std::gcd(a.stride, b.stride), a.first - b.first),
          std::max(a.overhang, b.overhang)};
}

std::vector<StepTiming> FindTimings(const Graph &graph, int32 stride, bool xvector) {
  return TimingFinder(graph, xvector).Find(stride);
}

Grid SourceGrid(const Read &read, const std::optional<Grid> &grid) {
  return (read.time.IsFixed() ? Grid{} : grid.value_or(Grid{})).Shifted(read.time.Shift());
}

void InStep(const Step &step, const std::function<void()> &work) {
  InContext(fmt::format("node {} cannot be exported", Quoted(step.name)), work);
}

}  // namespace nnetkit::exporter
