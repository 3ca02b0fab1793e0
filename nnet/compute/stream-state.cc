#include "nnet/compute/stream-state.h"

#include <algorithm>
#include <numeric>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/compute/graph-order.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

void CheckStreamable(const Graph &graph) {
  for (const Group &group : graph.groups) {
    for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
      const Step &step = graph.steps[s];
      const auto refuse = [&](std::string_view reason) {
        Fail("the model cannot stream: node {} {}", Quoted(step.name), reason);
      };
      if (group.delay > 0) refuse("is in a loop that runs backwards in time");
      if (step.StageLength()) refuse("needs the whole utterance");
      ForEachRead(step, [&](const Read &read) {
        if (read.time.IsFixed() != (graph.steps[read.step].Is<op::Ivector>())) {
          refuse("must read the i-vector, and nothing else, through ReplaceIndex(..., t, 0)");
        }
      });
    }
  }
}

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

void AppendRows(ConstMatrixView rows, Matrix &matrix) {
  if (rows.rows == 0) return;
  const int32 old_rows = matrix.NumRows();
  matrix.ResizeRows(old_rows + rows.rows);
  CopyMatrix(rows, matrix.View().RowRange(old_rows, rows.rows));
}

}  // namespace

StreamState::StreamState(std::shared_ptr<const Engine> engine, ConstVectorView ivector)
    : engine_(std::move(engine)),
      graph_(engine_->GetGraph()),
      factor_(engine_->Options().frame_subsampling_factor),
      ivector_(ivector.begin(), ivector.end()),
      features_(0, engine_->InputDim()),
      known_times_(graph_.steps.size()),
      known_rows_(graph_.steps.size()) {
  CheckStreamable(graph_);
  CheckWidths(graph_, {}, static_cast<int32>(ivector.size()));
  const int32 loop_history = LoopHistory(graph_, std::lcm(factor_, graph_.modulus));
  for (const Context &reach : Reaches(graph_)) {
    history_.push_back(reach.left + loop_history);
    input_history_ = std::max(input_history_, history_.back());
    lookahead_ = std::max(lookahead_, reach.right);
  }
}

Matrix StreamState::Accept(ConstMatrixView frames) {
  const DeviceScope scope(engine_->GetDevice());
  if (finished_) Fail("the stream has finished");
  if (frames.rows > 0 && frames.cols != features_.NumCols()) {
    Fail("the features have dimension {}, but the model takes {}", frames.cols,
         features_.NumCols());
  }
  if (frames.rows > kMaxFrames - received_) Fail("a stream is limited to {} frames", kMaxFrames);
  Matrix outputs(0, graph_.Output().dim);
  for (int32 done = 0, count = 0; done < frames.rows; done += count) {
    count = std::min(engine_->BatchFrames(), frames.rows - done);
    AppendFeatures(frames.RowRange(done, count));
    // Were the utterance to end here, later frames than this would not be part of its chunk.
    const int32 certain_end =
        std::min(received_, LastOutput() + graph_.ContextOf(kInputAxis).right + 1);
    AppendRows(Advance(certain_end - 1 - lookahead_, certain_end), outputs);
  }
  return outputs;
}

Matrix StreamState::Finish() {
  const DeviceScope scope(engine_->GetDevice());
  if (std::exchange(finished_, true)) Fail("the stream has finished");
  return Advance(LastOutput(), LastOutput() + graph_.ContextOf(kInputAxis).right + 1);
}

int32 StreamState::LastOutput() const { return RoundDown(received_ - 1, factor_); }

void StreamState::AppendFeatures(ConstMatrixView frames) {
  const int32 needed = received_ - (next_output_ - input_history_);
  const int32 kept = std::clamp(needed, 0, features_.NumRows());
  features_ = Matrix(features_.View().RowRange(features_.NumRows() - kept, kept));
  AppendRows(frames, features_);
  received_ += frames.rows;
}

Matrix StreamState::Advance(int32 last, int32 input_end) {
  if (last < next_output_) return {0, graph_.Output().dim};
  const int32 input_begin =
      std::max(-graph_.ContextOf(kInputAxis).left, next_output_ - input_history_);
  const Piece piece = {.features = features_,
                       .origin = features_.NumRows() - received_,
                       .window = {input_begin, input_end},
                       .outputs = {next_output_, factor_, (last - next_output_) / factor_ + 1},
                       .ivector = ivector_};
  const Minibatch batch(graph_, {&piece, 1});
  const Plan plan = Planner(graph_, false).Continue(batch.shapes[0], known_times_);
  Value output = Executor(graph_, plan, {}).Continue(batch.features, batch.ivectors, known_rows_);
  next_output_ = piece.outputs.Last() + factor_;
  KeepRecentRows(plan);
  return ToHost(engine_->PostProcess(std::move(output)).view);
}

void StreamState::KeepRecentRows(const Plan &plan) {
  for (int32 s = 0; s < graph_.outputs[0]; ++s) {
    const Step &step = graph_.steps[s];
    if (step.parts.empty() && step.GetComponent() == nullptr) continue;  // Given anew in each call.
    std::vector<int32> &times = known_times_[s];
    for (const Frame frame : plan.steps[s].frames) times.push_back(frame.t);
    // Rows are nearly in order of time, so dropping only leading ones keeps few that are not
    // needed.
    const auto first_kept = std::find_if(times.begin(), times.end(),
                                         [&](int32 t) { return t >= next_output_ - history_[s]; });
    CuView &rows = known_rows_[s].view;
    rows = rows.RowRange(static_cast<int32>(first_kept - times.begin()),
                         static_cast<int32>(times.end() - first_kept));
    times.erase(times.begin(), first_kept);
  }
}

}  // namespace nnetkit
