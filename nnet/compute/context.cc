#include "nnet/compute/context.h"

#include <algorithm>

#include "matrix/error.h"
#include "nnet/compute/existence.h"

namespace nnetkit {
namespace {

/// The first window that Kaldi tries. Where outputs have gaps, as under Switch, the context depends
/// on this size.
constexpr int32 kFirstWindow = 40;

/// A value that leaves its axis: the output, the input of a stage, or the source of a broadcast.
struct Result {
  int32 step;
  bool is_its_input;
  int32 axis;
};

class ContextProbe {
 public:
  /// With `all_broadcasts`, a fixed time counts as a broadcast within one axis too.
  ContextProbe(const Graph &graph, bool all_broadcasts) : graph_(graph), all_(all_broadcasts) {
    for (int32 s = 0; s < graph.NumSteps(); ++s) {
      const Step &step = graph.steps[s];
      if (step.StageLength() || graph.IsOutput(s)) {
        results_.push_back({s, true, InputAxis(graph, step)});
      }
      ForEachRead(step, [&](const Read &read) {
        const Step &source = graph.steps[read.step];
        if (read.time.IsFixed() && IsBroadcast(step, source) && !source.parts.empty()) {
          results_.push_back({read.step, false, source.axis});
        }
      });
    }
  }

  /// False, with a Cause(), if some result cannot be computed from a window of this size.
  bool Measure(int32 window, std::map<int32, Context> &contexts) {
    contexts.clear();
    for (int32 start = 0; start <= graph_.modulus; ++start) {
      const IndexRange times = {start, start + window};
      const Existence existence = Probe(times);
      for (const Result &result : results_) {
        const FrameSet exists =
            FrameSet(times) & (result.is_its_input ? existence.OfInput(graph_.steps[result.step])
                                                   : existence.Of(result.step));
        if (exists.Empty()) {
          cause_ = existence.Explain(result.step, start + window / 2);
          return false;
        }
        const int32 first = exists.Extent().begin;
        const int32 first_gap =
            (FrameSet(IndexRange{first, times.end + 1}) - exists).Extent().begin;
        Context &context = contexts[result.axis];
        context.left = std::max(context.left, first - start);
        context.right = std::max(context.right, times.end - first_gap);
      }
      CheckEffort(window);
    }
    return true;
  }

  const std::string &Cause() const { return cause_; }

 private:
  /// Refuses a graph whose measuring would cost too much: each phase of the modulus takes a probe
  /// as long as the window and the graph's reach.
  void CheckEffort(int32 window) const {
    constexpr int64 kMostFrames = int64{1} << 27;
    if (int64{std::max(window, graph_.reach)} * graph_.modulus <= kMostFrames) return;
    Fail("offsets that span {} frames exceed the limit for Round and Switch periods of {}",
         graph_.reach, graph_.modulus);
  }

  bool IsBroadcast(const Step &reader, const Step &source) const {
    const int32 axis = reader.StageLength() ? InputAxis(graph_, reader) : reader.axis;
    return !source.Is<op::Missing>() && (all_ || source.axis != std::max(axis, kInputAxis));
  }

  Existence Probe(IndexRange times) const {
    const auto given = [&](const Step &step) {
      const int32 margin = step.Is<op::Ivector>() ? times.begin + graph_.reach : 0;
      return IndexRange{times.begin - margin, times.end + margin};
    };
    const auto is_broadcast = [this](const Step &a, const Step &b) { return IsBroadcast(a, b); };
    return {graph_, {times, given, is_broadcast}};
  }

  const Graph &graph_;
  bool all_;
  std::vector<Result> results_;
  std::string cause_;
};

}  // namespace

std::map<int32, Context> MeasureContexts(const Graph &graph) {
  std::map<int32, Context> contexts;
  std::string cause;
  for (const bool all_broadcasts : {false, true}) {
    ContextProbe probe(graph, all_broadcasts);
    for (int32 window = kFirstWindow; window <= 2 * (graph.reach + kFirstWindow); window *= 2) {
      if (probe.Measure(window, contexts)) return contexts;
    }
    cause = probe.Cause();
  }
  Fail("the network cannot be computed: {}", cause);
}

int32 FewestFramesForOneOutput(const Graph &graph) {
  if (graph.HasStages()) return 1;
  const auto existence_from = [&](int32 frames) {
    const auto given = [frames](const Step &step) {
      return IndexRange{0, step.Is<op::Ivector>() ? 1 : frames};
    };
    return Existence(graph, {{0, frames}, given});
  };
  const auto is_enough = [&](int32 frames) {
    return existence_from(frames).Of(graph.outputs[0]).Contains(0);
  };
  int32 too_few = 0;
  int32 enough = graph.reach + 1;
  if (!is_enough(enough)) {
    Fail("the network does not pool over time, so it has no output for a whole utterance: {}",
         existence_from(enough).Explain(graph.outputs[0], 0));
  }
  while (enough - too_few > 1) {
    const int32 middle = (too_few + enough) / 2;
    (is_enough(middle) ? enough : too_few) = middle;
  }
  return enough;
}

}  // namespace nnetkit
