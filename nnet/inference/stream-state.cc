#include "nnet/inference/stream-state.h"

#include <algorithm>
#include <set>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "nnet/components/pools-moments.h"
#include "nnet/compute/batcher.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

/// The last `count` rows of `earlier`, and then `later`.
Matrix Joined(ConstMatrixView earlier, int32 count, ConstMatrixView later) {
  Matrix joined(count + later.rows, earlier.cols, Init::kUndefined);
  CopyMatrix(earlier.RowRange(earlier.rows - count, count), joined.View().RowRange(0, count));
  if (later.rows > 0) CopyMatrix(later, joined.View().RowRange(count, later.rows));
  return joined;
}

}  // namespace

/// Streams that make one move each, in minibatches.
class StreamState::Round final : public Carry {
 public:
  explicit Round(const Engine &engine) : engine_(engine), graph_(engine.GetGraph()) {}

  /// The stream's outputs will be appended to `outputs`. `number` is for errors.
  void Add(StreamState &stream, ConstMatrixView frames, bool ends, int32 number, Matrix &outputs) {
    const Phase &phase = *stream.phase_;
    const auto move =
        InSequence(number, [&] { return engine_.Moves().Find(phase, frames.rows, ends); });
    const int32 useful = std::min(stream.features_->NumRows(), phase.received);
    stream.features_ = std::make_shared<const Matrix>(Joined(*stream.features_, useful, frames));
    if (move->demand.empty()) return Finish({&stream, move, nullptr, number, &outputs});
    pieces_.push_back({.features = *stream.features_,
                       .origin = useful - phase.received,
                       .window = move->shape.window,
                       .outputs = move->shape.outputs,
                       .ivector = stream.ivector_});
    all_members_.push_back({&stream, move,
                            std::make_shared<CuVector>(ends ? 0 : move->kept_offsets.back()),
                            number, &outputs});
  }

  void Run() {
    const auto frames_of = [](const Piece &piece) {
      return int64{piece.outputs.count} * piece.outputs.stride;
    };
    for (const IndexRange cut : CutBatches(pieces_, 2 * engine_.BatchFrames(), frames_of)) {
      members_ = std::span(all_members_).subspan(cut.begin, cut.Size());
      RunBatch(std::span(pieces_).subspan(cut.begin, cut.Size()));
    }
  }

 private:
  struct Member {
    StreamState *stream;
    std::shared_ptr<const Move> move;
    std::shared_ptr<CuVector> kept_rows;
    int32 number;
    Matrix *outputs;
  };

  void RunBatch(std::span<const Piece> pieces) {
    Runner::Demands demands;
    for (const Member &member : members_) demands.emplace_back(member.move, &member.move->demand);
    Value output;
    try {
      output = engine_.Continue(pieces, demands, *this);
    } catch (const SequenceError &error) {
      throw SequenceError(members_[error.Sequence()].number, error.what());
    }
    const HostMirror host(output.view);
    for (int32 row = 0; const Member &member : members_) {
      const int32 count = member.move->shape.outputs.count;
      const int32 earlier = member.outputs->NumRows();
      member.outputs->ResizeRows(earlier + count);
      CopyMatrix(host.View().RowRange(row, count), member.outputs->View().RowRange(earlier, count));
      row += count;
      Finish(member);
    }
  }

  static void Finish(const Member &member) {
    StreamState &stream = *member.stream;
    if (member.kept_rows != nullptr) stream.known_rows_ = member.kept_rows;
    stream.phase_ = {member.move, &member.move->next};
    stream.origin_ += member.move->rewind;
  }

  /// A step's part of all the rows that a stream carries.
  template <class T>
  View<T, DeviceMemory> RowsOf(int32 step, CuSpan<T> all, const std::vector<int64> &offsets) const {
    const int32 dim = graph_.steps[step].dim;
    if (offsets.empty()) return {};
    return {all.data + offsets[step], static_cast<int32>((offsets[step + 1] - offsets[step]) / dim),
            dim, dim};
  }

  void Load(int32 step, CuView known) override {
    for (int32 row = 0; const Member &member : members_) {
      const CuConstView rows =
          RowsOf(step, member.stream->known_rows_->View(), member.move->known_offsets);
      if (rows.rows > 0) cu::Run(cu::Axpby{.in = rows, .out = known.RowRange(row, rows.rows)});
      row += rows.rows;
    }
  }

  void Save(int32 step, const MappedRows &kept) override {
    for (int32 row = 0; const Member &member : members_) {
      const CuView rows = RowsOf(step, member.kept_rows->View(), member.move->kept_offsets);
      if (rows.rows > 0)
        cu::Run(cu::CopyRows{.in = {kept.matrix, kept.rows.Range(row, rows.rows)}, .out = rows});
      row += rows.rows;
    }
  }

  bool Pool(int32 step, const PlannedStep &planned, CuConstView in, CuView out) override {
    if (!members_[0].stream->windows_.contains(step)) return false;
    const auto window_of = [&](Frame frame) -> RunningMoments & {
      return members_[frame.sequence].stream->windows_.at(step);
    };
    const HostMirror host(in);
    for (int32 r = 0; const Frame frame : planned.input_frames)
      window_of(frame).Add(frame.t + Origin(frame.sequence),
                           {host.View().Row(r++), static_cast<size_t>(in.cols)});
    WindowMoments moments = {
        {}, {out.rows, in.cols, Init::kUndefined}, {out.rows, in.cols, Init::kUndefined}};
    for (int32 r = 0; r < out.rows; ++r) {
      const Frame frame = planned.frames[r];
      const IndexRange times =
          WindowAt(*graph_.steps[step].GetWindow(), frame.t + Origin(frame.sequence));
      moments.counts.push_back(
          window_of(frame).Measure(times, moments.means.Row(r), moments.variances.Row(r)));
    }
    dynamic_cast<const PoolsMoments &>(*graph_.steps[step].GetComponent())
        .PropagateMoments(moments, out);
    return true;
  }

  int32 Origin(int32 sequence) const override { return members_[sequence].stream->origin_; }

  const Engine &engine_;
  const Graph &graph_;
  std::vector<Piece> pieces_;
  std::vector<Member> all_members_;
  std::span<const Member> members_;  ///< Of the minibatch that is running.
};

StreamState::StreamState(std::shared_ptr<const Engine> engine, ConstVectorView ivector)
    : engine_(std::move(engine)),
      phase_(std::make_shared<const Phase>(engine_->Moves().Start())),
      features_(std::make_shared<const Matrix>(0, engine_->InputDim())),
      known_rows_(std::make_shared<const CuVector>()) {
  SetIvector(ivector);
  for (const auto &[step, until] : phase_->known.summed_until)
    windows_.emplace(step, engine_->GetGraph().steps[step].InputDim());
}

void StreamState::SetIvector(ConstVectorView ivector) {
  CheckWidths(engine_->GetGraph(), {}, static_cast<int32>(ivector.size()));
  ivector_.assign(ivector.begin(), ivector.end());
}

void StreamState::Check(const Arrival &arrival, const Engine &engine) const {
  if (engine_.get() != &engine) Fail("the stream is of another model");
  if (finished_) Fail("the stream has finished");
  if (arrival.frames.rows > 0 && arrival.frames.cols != engine.InputDim())
    Fail("the features have dimension {}, but the model takes {}", arrival.frames.cols,
         engine.InputDim());
  if (arrival.frames.rows > kMaxFrames - origin_ - phase_->received)
    Fail("a stream is limited to {} frames", kMaxFrames);
}

void StreamState::ForgetOldFrames() {
  if (finished_) windows_.clear();
  for (auto &[step, moments] : windows_) {
    const int32 earliest = origin_ + phase_->next_output - engine_->Moves().History(step);
    moments.Forget(WindowAt(*engine_->GetGraph().steps[step].GetWindow(), earliest).begin);
  }
}

std::vector<Matrix> StreamState::Advance(std::span<const Arrival> arrivals) {
  if (arrivals.empty()) return {};
  const Engine &engine = *arrivals[0].stream->engine_;
  const DeviceScope scope(engine.GetDevice());
  const auto count = static_cast<int32>(arrivals.size());
  std::vector<StreamState> states;
  states.reserve(count);
  std::set<const StreamState *> seen;
  int32 longest = 0;
  for (int32 n = 0; n < count; ++n) {
    InSequence(n, [&] {
      arrivals[n].stream->Check(arrivals[n], engine);
      if (!seen.insert(arrivals[n].stream).second) Fail("the stream is given twice");
    });
    states.push_back(*arrivals[n].stream);
    longest = std::max(longest, arrivals[n].frames.rows);
  }

  std::vector<Matrix> outputs(count, Matrix(0, engine.GetGraph().Output().dim));
  for (const IndexRange cut : CutFrames(longest, engine.BatchFrames())) {
    Round round(engine);
    for (int32 n = 0; n < count; ++n) {
      const ConstMatrixView frames = arrivals[n].frames;
      if (cut.begin > 0 && cut.begin >= frames.rows) continue;
      states[n].finished_ = arrivals[n].ends && cut.end >= frames.rows;
      round.Add(states[n], frames.RowRange(cut.begin, std::min(cut.end, frames.rows) - cut.begin),
                states[n].finished_, n, outputs[n]);
    }
    round.Run();
  }
  Synchronize();  // The next call may come from another thread.
  for (int32 n = 0; n < count; ++n) {
    *arrivals[n].stream = std::move(states[n]);
    arrivals[n].stream->ForgetOldFrames();
  }
  return outputs;
}

}  // namespace nnetkit
