#include "nnet/inference/stream-moves.h"

#include <algorithm>
#include <numeric>

#include "matrix/error.h"
#include "matrix/fork-lock.h"
#include "matrix/text.h"
#include "nnet/components/pools-moments.h"
#include "nnet/compute/graph-order.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

/// The size of the cache of moves, in moves times steps of the graph: some tens of megabytes.
constexpr size_t kMoveCacheSize = 1 << 16;

/// Outputs `period` frames apart, and a loop with delay d, return to the same chain of the loop
/// within period * d frames. So that much more of a loop's past has to be kept.
int32 LoopHistory(const Graph &graph, int32 period) {
  int64 delays = 0;
  for (const Group &group : graph.groups) {
    for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
      ForEachRead(graph.steps[s], [&](const Read &read) {
        if (group.Holds(read.step)) delays -= read.time.Shift();
      });
    }
  }
  return static_cast<int32>(std::min<int64>(delays * period, kMaxFrames / 2));
}

bool HasFailover(const Expr &expr) {
  return expr.kind == Expr::Kind::kFailover ||
         std::any_of(expr.args.begin(), expr.args.end(), HasFailover);
}

}  // namespace

std::string WhyNotStreamable(const Graph &graph) {
  for (const Group &group : graph.groups) {
    for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
      const Step &step = graph.steps[s];
      std::string_view reason;
      ForEachRead(step, [&](const Read &read) {
        if (read.time.IsFixed() != (graph.steps[read.step].Is<op::Ivector>()))
          reason = "must read the i-vector, and nothing else, through ReplaceIndex(..., t, 0)";
      });
      if (step.StageLength()) reason = "needs the whole utterance";
      if (group.delay > 0) reason = "is in a loop that runs backwards in time";
      if (!reason.empty()) return fmt::format("node {} {}", Quoted(step.name), reason);
    }
  }
  return "";
}

StreamMoves::StreamMoves(const Graph &graph, int32 factor)
    : graph_(graph), factor_(factor), period_(std::lcm(factor, graph.modulus)) {
  if (const std::string reason = WhyNotStreamable(graph); !reason.empty())
    Fail("the model cannot stream: {}", reason);
  const int32 loop_history = LoopHistory(graph, period_);
  for (const Step &step : graph.steps) {
    for (const Part &part : step.parts) has_failover_ = has_failover_ || HasFailover(part.expr);
    const int64 period = std::lcm<int64>(period_, step.GetWindow().value_or(Window{}).period);
    period_ = static_cast<int32>(std::min<int64>(period, kMaxFrames));
  }
  for (const Context &reach : Reaches(graph)) lookahead_ = std::max(lookahead_, reach.right);

  // A running sum holds the old part of its window. The planner must see just enough of it to know
  // that it is not empty, even for a time beyond the utterance's end.
  const int64 visible = 2 * (int64{lookahead_} + period_);
  Graph shortened = graph;
  for (int32 s = 0; s < graph.NumSteps() && !has_failover_; ++s) {
    auto *call = shortened.steps[s].As<op::Call>();
    if (call == nullptr || dynamic_cast<const PoolsMoments *>(call->component) == nullptr) continue;
    running_.push_back(s);
    call->window->left = static_cast<int32>(std::min<int64>(call->window->left, visible));
  }
  input_history_ = graph.ContextOf(kInputAxis).left;
  for (const Context &reach : Reaches(shortened)) {
    history_.push_back(reach.left + loop_history +
                       (running_.empty() ? 0 : std::min(period_, kMaxTimeOffset)));
    input_history_ = std::max(input_history_, history_.back());
  }
}

Phase StreamMoves::Start() const {
  Phase phase;
  phase.known.frames.resize(graph_.steps.size());
  for (const int32 s : running_) phase.known.summed_until[s] = -graph_.reach;
  return phase;
}

std::shared_ptr<const Move> StreamMoves::Find(const Phase &phase, int32 frames, bool ends) const {
  std::unique_lock lock = LockAgainstFork();
  const auto found = moves_.find(std::tie(frames, ends, phase));
  if (found != moves_.end()) return found->second;
  lock.unlock();
  const auto move = std::make_shared<const Move>(Make(phase, frames, ends));
  lock.lock();
  if (moves_.size() * graph_.steps.size() > kMoveCacheSize) moves_.clear();
  return moves_.emplace(std::tuple(frames, ends, phase), move).first->second;
}

Move StreamMoves::Make(const Phase &phase, int32 frames, bool ends) const {
  Move move = {.known_offsets = Offsets(phase.known.frames), .next = phase};
  Phase &next = move.next;
  next.received += frames;
  // Were the utterance to end here, its input would be padded this far, and no further.
  const int32 last_time = RoundDown(next.received - 1, factor_);
  const int32 padded_end = last_time + graph_.ContextOf(kInputAxis).right + 1;
  const int32 input_end = ends ? padded_end : std::min(next.received, padded_end);
  const int32 last_output = ends ? last_time : input_end - 1 - lookahead_;
  if (last_output >= phase.next_output) {
    move.shape = ShapeOf(next, last_output, input_end);
    move.demand = FindDemand(graph_, move.shape, phase.known);
    next.next_output = move.shape.outputs.Last() + factor_;
  }
  if (!move.demand.empty() && !ends) {
    for (int32 s = 0; s < graph_.NumSteps(); ++s) {
      const Step &step = graph_.steps[s];
      // Inputs and constants are given anew in each call, and nothing reads an output.
      if ((!step.parts.empty() || step.Is<op::Call>()) && !graph_.IsOutput(s))
        next.known.frames[s] |= move.demand[s].frames;
    }
    for (auto &[s, until] : next.known.summed_until) {
      if (!move.demand[s].input_frames.Empty()) until = move.demand[s].input_frames.Extent().end;
    }
    DropDeadRows(next);
    for (int32 s = 0; s < graph_.NumSteps(); ++s) move.demand[s].kept = next.known.frames[s];
    move.kept_offsets = Offsets(next.known.frames);
  }
  Rewind(move);
  return move;
}

SequenceShape StreamMoves::ShapeOf(const Phase &phase, int32 last_output, int32 input_end) const {
  const int32 input_begin =
      std::max(-graph_.ContextOf(kInputAxis).left, phase.next_output - input_history_);
  const auto stored = [&](int32 t) { return std::clamp(t, 0, phase.received - 1); };
  return {.stored = {stored(input_begin), stored(input_end - 1) + 1},
          .window = {input_begin, input_end},
          .outputs = {phase.next_output, factor_, (last_output - phase.next_output) / factor_ + 1}};
}

/// Forgets the rows that no later output reads, which it finds by planning all outputs that can
/// reach so far back.
void StreamMoves::DropDeadRows(Phase &phase) const {
  std::vector<FrameSet> live(graph_.steps.size());
  if (has_failover_) {
    for (int32 s = 0; s < graph_.NumSteps(); ++s) {
      const int32 first = phase.next_output - history_[s];
      live[s] = FrameSet(IndexRange{first, std::max(first, phase.known.frames[s].Extent().end)});
    }
  } else {
    Phase later = phase;
    const int32 last_output = std::max(phase.received, phase.next_output) + input_history_;
    later.received = last_output + std::max(lookahead_, graph_.ContextOf(kInputAxis).right) + 1;
    const Demand demand =
        FindDemand(graph_, ShapeOf(later, last_output, later.received), phase.known);
    for (int32 s = 0; s < graph_.NumSteps(); ++s) {
      const FrameSet *used = demand[s].reads.data();
      ForEachRead(graph_.steps[s], [&](const Read &read) {
        const FrameSet times = read.time.Image(*used++);
        live[read.step] |= graph_.steps[read.step].receptive_field
                               ? times.ClampedTo(demand[read.step].distinct)
                               : times;
      });
    }
  }
  for (size_t s = 0; s < live.size(); ++s) phase.known.frames[s] = phase.known.frames[s] & live[s];
}

std::vector<int64> StreamMoves::Offsets(const std::vector<FrameSet> &frames) const {
  std::vector<int64> offsets = {0};
  for (size_t s = 0; s < frames.size(); ++s)
    offsets.push_back(offsets.back() + int64{frames[s].Count()} * graph_.steps[s].dim);
  return offsets;
}

/// Puts a stream's clock back by whole periods, but never so far that a frame which is still needed
/// would have a time below 0.
void StreamMoves::Rewind(Move &move) const {
  Phase &next = move.next;
  move.rewind = RoundDown(std::clamp(next.next_output - input_history_, 0, next.received), period_);
  next.received -= move.rewind;
  next.next_output -= move.rewind;
  for (FrameSet &frames : next.known.frames) frames = frames.Shifted(-move.rewind);
  for (auto &[s, until] : next.known.summed_until) until -= move.rewind;
}

}  // namespace nnetkit
