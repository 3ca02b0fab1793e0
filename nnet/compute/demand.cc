#include "nnet/compute/demand.h"

#include <algorithm>
#include <unordered_map>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/compute/existence.h"

namespace nnetkit {
namespace {

IndexRange TimesOfInterest(const Graph &graph, const SequenceShape &shape) {
  IndexRange times = {std::min(shape.window.begin, shape.outputs.first),
                      std::max(shape.window.end, shape.outputs.Last() + 1)};
  for (const auto &[axis, context] : graph.contexts) {
    if (axis <= kInputAxis) continue;
    times = {std::min(times.begin, -context.left), std::max(times.end, axis + context.right)};
  }
  return times;
}

class DemandFinder {
 public:
  DemandFinder(const Graph &graph, const SequenceShape &shape, const Known &known)
      : graph_(graph),
        shape_(shape),
        known_(known),
        times_(TimesOfInterest(graph, shape)),
        existence_(graph, {times_, [this](const Step &step) { return Given(step); }}),
        demand_(graph.steps.size()),
        asked_(graph.steps.size()) {}

  Demand Find() && {
    for (const int32 output : graph_.outputs) {
      asked_[output] = FrameSet(shape_.outputs);
      RequireInput(output, asked_[output]);
    }
    for (auto group = graph_.groups.rbegin(); group != graph_.groups.rend(); ++group) {
      if (group->IsLoop()) FollowLoop(*group);
      for (int32 s = group->steps.begin; s < group->steps.end; ++s) {
        if (!group->IsLoop()) ChooseFrames(s);
        Settle(s);
      }
    }
    return std::move(demand_);
  }

 private:
  IndexRange Given(const Step &step) const {
    if (step.Is<op::Features>()) return shape_.window;
    if (step.Is<op::Ivector>()) return {0, 1};
    const Context context = graph_.ContextOf(step.axis);
    return {-context.left, step.axis + context.right};
  }

  /// The times at which an input or a stage has rows, whatever is asked of it.
  std::optional<IndexRange> StoredTimes(const Step &step) const {
    if (step.Is<op::Features>()) return shape_.stored;
    if (step.Is<op::Ivector>() || step.Is<op::Constant>()) return {{0, 1}};
    if (step.StageLength()) return {{0, *step.StageLength()}};
    return std::nullopt;
  }

  void ChooseFrames(int32 s) {
    const Step &step = graph_.steps[s];
    StepDemand &demand = demand_[s];
    if (const std::optional<IndexRange> stored = StoredTimes(step)) {
      demand = {FrameSet(*stored), *stored};
      return;
    }
    if (step.receptive_field) {
      demand.distinct = {shape_.stored.begin - step.receptive_field->right,
                         shape_.stored.end + step.receptive_field->left};
      asked_[s] = asked_[s].ClampedTo(demand.distinct);
    }
    demand.frames = TakeAsked(s);
  }

  /// The frames newly asked of a step that have no rows yet.
  FrameSet TakeAsked(int32 s) {
    const FrameSet fresh = std::exchange(asked_[s], {}) - demand_[s].frames;
    return known_.frames.empty() ? fresh : fresh - known_.frames[s];
  }

  /// Passes only new frames round the loop, so the work is in proportion to the length.
  void FollowLoop(const Group &loop) {
    for (bool grew = true; grew;) {
      grew = false;
      for (int32 s = loop.steps.end - 1; s >= loop.steps.begin; --s) {
        const FrameSet fresh = TakeAsked(s);
        if (fresh.Empty()) continue;
        grew = true;
        const IndexRange extent = fresh.Extent();
        if (extent.begin < times_.begin - graph_.reach || extent.end > times_.end + graph_.reach) {
          Fail("the recurrence through node {} never starts: no required input bounds it",
               Quoted(graph_.steps[s].name));
        }
        demand_[s].frames |= fresh;
        ForEachUse(s, fresh, [&](const Read &read, const FrameSet &used) {
          if (loop.Holds(read.step)) asked_[read.step] |= read.time.Image(used);
        });
      }
    }
  }

  void Settle(int32 s) {
    StepDemand &demand = demand_[s];
    if (!known_.frames.empty()) demand.known = known_.frames[s];
    demand.input_frames = InputFrames(s);
    ForEachUse(s, demand.input_frames, [&](const Read &read, const FrameSet &used) {
      asked_[read.step] |= read.time.Image(used);
      demand.reads.push_back(used);
    });
  }

  FrameSet InputFrames(int32 s) const {
    const Step &step = graph_.steps[s];
    if (step.StageLength()) {
      const int32 axis = InputAxis(graph_, step);
      FrameSet whole(IndexRange{0, axis == kInputAxis ? shape_.length : axis});
      RequireInput(s, whole);
      return whole;
    }
    if (!step.GetWindow()) return demand_[s].frames;
    const auto summed = known_.summed_until.find(s);
    if (summed != known_.summed_until.end() && !demand_[s].frames.Empty()) {
      const int32 end = WindowAt(*step.GetWindow(), demand_[s].frames.Extent().end - 1).end;
      return FrameSet(IndexRange{std::min(summed->second, end), end}) & existence_.OfInput(step);
    }
    FrameSet covered;
    demand_[s].frames.ForEach([&](int32 t) {
      const IndexRange times = WindowAt(*step.GetWindow(), t);
      const int32 from =
          covered.Empty() ? times.begin : std::max(times.begin, covered.Extent().end);
      covered.Insert({from, times.end});
    });
    return covered & existence_.OfInput(step);
  }

  void RequireInput(int32 s, const FrameSet &frames) const {
    const FrameSet missing = frames - existence_.OfInput(graph_.steps[s]);
    if (missing.Empty()) return;
    const int32 t = missing.Extent().begin;
    Fail("node {} cannot be computed at t={}: {}", Quoted(graph_.steps[s].name), t,
         existence_.Explain(s, t));
  }

  /// Visits each Read of a step, with those of `frames` at which it is used.
  void ForEachUse(int32 s, const FrameSet &frames, const auto &visit) {
    const Step &step = graph_.steps[s];
    for (const Part &part : step.parts) ForEachUse(step, part.expr, frames, visit);
  }

  void ForEachUse(const Step &step, const Expr &expr, const FrameSet &frames, const auto &visit) {
    if (expr.kind == Expr::Kind::kRead) return visit(expr.read, frames);
    for (size_t i = 0; i < expr.args.size(); ++i) {
      ForEachUse(step, expr.args[i], FramesOfArgument(step, expr, i, frames), visit);
    }
  }

  FrameSet FramesOfArgument(const Step &step, const Expr &expr, size_t i, const FrameSet &frames) {
    if (expr.kind == Expr::Kind::kSum) return frames;
    if (expr.kind == Expr::Kind::kSwitch) {
      return WhereChosen(frames, expr, i);
    }
    const auto [entry, is_new] = first_argument_exists_.try_emplace(&expr);
    if (is_new) entry->second = existence_.Of(step, expr.args[0]);
    return i == 0 ? frames & entry->second : frames - entry->second;
  }

  const Graph &graph_;
  const SequenceShape &shape_;
  const Known &known_;
  IndexRange times_;
  Existence existence_;
  Demand demand_;
  std::vector<FrameSet> asked_;
  std::unordered_map<const Expr *, FrameSet> first_argument_exists_;
};

}  // namespace

Demand FindDemand(const Graph &graph, const SequenceShape &shape, const Known &known) {
  return DemandFinder(graph, shape, known).Find();
}

}  // namespace nnetkit
