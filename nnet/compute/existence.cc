#include "nnet/compute/existence.h"

#include <algorithm>

#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

/// The times whose window holds a member of `input`.
FrameSet WindowsOver(const FrameSet &input, const Window &window) {
  FrameSet starts;
  int32 covered = INT32_MIN;
  input.ForEachRange([&](IndexRange range) {
    starts.Insert({std::max(range.begin - window.right, covered), range.end + window.left});
    covered = range.end + window.left;
  });
  if (window.period == 1) return starts;
  if (!window.holds) return starts.EveryNth(window.period);
  TimeMap to_start;
  to_start.Round(window.period);
  return to_start.Preimage(starts, starts.Extent());
}

/// Which argument a Switch takes at time t.
size_t SwitchChoice(const Expr &expr, int32 t) {
  const int32 time = expr.read.time(t);
  return time - RoundDown(time, static_cast<int32>(expr.args.size()));
}

}  // namespace

FrameSet WhereChosen(const FrameSet &times, const Expr &expr, size_t choice) {
  const TimeMap &map = expr.read.time;
  const IndexRange extent = times.Extent();
  const FrameSet image(IndexRange{map(extent.begin), map(extent.end) + 1});
  const FrameSet chosen =
      image.EveryNth(static_cast<int32>(expr.args.size()), static_cast<int32>(choice));
  return times & map.Preimage(chosen, extent);
}

Existence::Existence(const Graph &graph, Options options)
    : graph_(graph),
      options_(std::move(options)),
      // "All times" is a finite range, and each offset shifts its ends, so leave a margin of twice
      // the reach.
      universe_{options_.times.begin - 2 * graph.reach - 1,
                options_.times.end + 2 * graph.reach + 1},
      everywhere_(universe_),
      steps_(graph.steps.size()) {
  for (const Group &group : graph.groups) {
    // In a loop the sets only grow, so this ends at the least solution.
    for (bool grew = true; grew;) {
      grew = false;
      for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
        FrameSet exists = Evaluate(graph.steps[s]);
        grew = grew || (group.IsLoop() && exists != steps_[s]);
        steps_[s] = std::move(exists);
      }
    }
  }
}

FrameSet Existence::Evaluate(const Step &step) const {
  if (step.Is<op::Missing>()) return {};
  if (step.Is<op::Features>() || step.Is<op::Ivector>() || step.StageLength()) {
    return FrameSet(options_.given(step));
  }
  return step.GetWindow() ? WindowsOver(OfInput(step), *step.GetWindow()) : OfInput(step);
}

FrameSet Existence::OfInput(const Step &step) const {
  FrameSet exists = step.parts.empty() ? everywhere_ : everywhere_ & Of(step, step.parts[0].expr);
  for (size_t i = 1; i < step.parts.size(); ++i) exists = exists & Of(step, step.parts[i].expr);
  const int32 stride = step.GetWindow().value_or(Window{}).stride;
  return stride == 1 ? exists : exists.EveryNth(stride);
}

FrameSet Existence::Of(const Step &step, const Expr &expr) const {
  FrameSet exists;
  switch (expr.kind) {
    case Expr::Kind::kRead:
      if (expr.read.time.IsFixed() && options_.assume_fixed &&
          options_.assume_fixed(step, graph_.steps[expr.read.step])) {
        return everywhere_;
      }
      return expr.read.time.Preimage(steps_[expr.read.step], universe_);
    case Expr::Kind::kIfDefined:
      return everywhere_;
    case Expr::Kind::kSum:
      return Of(step, expr.args[0]) & Of(step, expr.args[1]);
    case Expr::Kind::kFailover:
      for (const Expr &arg : expr.args) exists |= Of(step, arg);
      break;
    case Expr::Kind::kSwitch:
      for (size_t i = 0; i < expr.args.size(); ++i) {
        exists |= WhereChosen(Of(step, expr.args[i]), expr, i);
      }
      break;
  }
  return exists;
}

const Read *Existence::MissingRead(const Step &step, const Expr &expr, int32 t) const {
  if (Of(step, expr).Contains(t)) return nullptr;
  if (expr.kind == Expr::Kind::kRead) return &expr.read;
  if (expr.kind == Expr::Kind::kSwitch)
    return MissingRead(step, expr.args[SwitchChoice(expr, t)], t);
  const Read *first = MissingRead(step, expr.args[0], t);
  return first != nullptr ? first : MissingRead(step, expr.args[1], t);
}

std::string Existence::Explain(int32 step, int32 t) const {
  std::vector<bool> seen(graph_.steps.size());
  while (!seen[step]) {
    seen[step] = true;
    const Step &reader = graph_.steps[step];
    const Read *read = nullptr;
    for (const Part &part : reader.parts) read = read ? read : MissingRead(reader, part.expr, t);
    if (read == nullptr) return fmt::format("node {} has no value at t={}", Quoted(reader.name), t);
    step = read->step;
    t = read->time(t);
    const Step &source = graph_.steps[step];
    if (source.Is<op::Missing>()) {
      return fmt::format(
          "node {} reads the input {}, but only \"input\" and \"ivector\" are supplied",
          Quoted(reader.name), Quoted(source.name));
    }
    if (source.parts.empty() || source.StageLength()) {
      return fmt::format("node {} reads {} at t={}, where it does not exist", Quoted(reader.name),
                         Quoted(source.name), t);
    }
  }
  return fmt::format("node {} depends on itself, in a cycle that no IfDefined or Failover starts",
                     Quoted(graph_.steps[step].name));
}

}  // namespace nnetkit
