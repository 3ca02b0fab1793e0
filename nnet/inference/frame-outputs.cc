#include "nnet/inference/frame-outputs.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "matrix/error.h"
#include "nnet/inference/stream-state.h"

namespace nnetkit {
namespace {

bool DependsOnChunk(const Graph &graph, const Expr &expr) {
  if (expr.kind == Expr::Kind::kIfDefined || expr.kind == Expr::Kind::kFailover) return true;
  if (expr.kind == Expr::Kind::kRead) {
    return expr.read.time.IsFixed() != (graph.steps[expr.read.step].Is<op::Ivector>());
  }
  return std::any_of(expr.args.begin(), expr.args.end(),
                     [&](const Expr &arg) { return DependsOnChunk(graph, arg); });
}

/// Whether an output can depend on frames beyond its context, and so on where the utterance is cut.
bool DependsOnChunk(const Graph &graph) {
  for (const Step &step : graph.steps) {
    if (step.GetWindow()) return true;
    for (const Part &part : step.parts) {
      if (DependsOnChunk(graph, part.expr)) return true;
    }
  }
  return false;
}

bool AsksForChunks(const ComputeOptions &options) {
  return options.frames_per_chunk > 0 || options.extra_left_context > 0 ||
         options.extra_right_context > 0 || options.extra_left_context_initial >= 0 ||
         options.extra_right_context_final >= 0;
}

class FrameComputer {
 public:
  explicit FrameComputer(const Engine &engine)
      : engine_(engine),
        graph_(engine.GetGraph()),
        options_(engine.Options()),
        period_(std::lcm(options_.frame_subsampling_factor, graph_.modulus)),
        cutting_(ChooseCutting()) {}

  /// A stream gives what the whole utterance does, in bounded memory.
  bool WantsStreams(std::span<const UtteranceView> utterances) const {
    const auto is_long = [&](const UtteranceView &u) { return u.features.rows > BlockSize(); };
    return cutting_ == Cutting::kNone && std::ranges::any_of(utterances, is_long) &&
           WhyNotStreamable(graph_).empty();
  }

  HostRows InPieces(std::span<const UtteranceView> utterances) const {
    std::vector<Piece> pieces;
    std::vector<int32> owners;
    for (int32 u = 0; u < std::ssize(utterances); ++u) {
      InSequence(u, [&] {
        CheckWidths(graph_, utterances[u].features, utterances[u].ivectors.cols);
        for (const IndexRange cut : Cuts(utterances[u].features.rows))
          pieces.push_back(PieceOf(utterances[u], cut));
      });
      owners.resize(pieces.size(), u);
    }
    return engine_.Run(pieces, owners);
  }

  HostRows AsStreams(std::span<const UtteranceView> utterances) const {
    const std::shared_ptr<const Engine> borrowed(std::shared_ptr<void>(), &engine_);
    std::deque<StreamState> streams;
    std::vector<StreamState::Arrival> arrivals;
    int64 rows = 0;
    for (const UtteranceView &utterance : utterances) {
      InSequence(static_cast<int32>(streams.size()), [&] {
        CheckWidths(graph_, utterance.features, utterance.ivectors.cols);
        streams.emplace_back(borrowed, PieceOf(utterance, {}).ivector);
      });
      arrivals.push_back({&streams.back(), utterance.features, true});
      rows += NumOutputRows(engine_, utterance.features.rows);
    }
    if (rows > INT32_MAX) Fail("the output would have {} rows, which is too many", rows);
    std::vector<Matrix> parts = StreamState::Advance(arrivals);
    if (parts.size() == 1) return HostRows(std::move(parts[0]));
    Matrix output(static_cast<int32>(rows), graph_.Output().dim, Init::kUndefined);
    for (int32 row = 0; Matrix & part : parts) {
      CopyMatrix(part, output.View().RowRange(row, part.NumRows()));
      row += std::exchange(part, {}).NumRows();
    }
    return HostRows(std::move(output));
  }

 private:
  enum class Cutting { kNone, kBlocks, kChunks };

  Cutting ChooseCutting() const {
    if (graph_.HasStages()) return Cutting::kNone;
    // Online i-vectors are given to chunks, one to each.
    if (engine_.IvectorDim() > 0 && options_.online_ivector_period > 0) return Cutting::kChunks;
    if (graph_.HasLoops() && !AsksForChunks(options_)) return Cutting::kNone;
    return DependsOnChunk(graph_) ? Cutting::kChunks : Cutting::kBlocks;
  }

  /// Long enough that the context which neighbouring blocks share costs little.
  int32 BlockSize() const {
    const Context context = graph_.ContextOf(kInputAxis);
    return std::max(2 * engine_.BatchFrames(), 8 * (context.left + context.right));
  }

  int32 ChunkSize(int32 frames) const {
    const int32 wanted =
        options_.frames_per_chunk > 0 ? options_.frames_per_chunk : kKaldiFramesPerChunk;
    return RoundUp(std::min(wanted, frames), period_);
  }

  std::vector<IndexRange> Cuts(int32 frames) const {
    if (cutting_ == Cutting::kNone) return {{0, frames}};
    if (cutting_ == Cutting::kChunks) return CutFrames(frames, ChunkSize(frames), period_);
    return CutFrames(frames, BlockSize(), period_, true);
  }

  Piece PieceOf(const UtteranceView &utterance, IndexRange cut) const {
    Piece piece = PieceWithContext(graph_, utterance.features, cut.begin, cut.Size(),
                                   options_.frame_subsampling_factor);
    if (cutting_ == Cutting::kChunks && cut.Size() > 0) AddExtraContext(piece);
    piece.ivector = IvectorFor(graph_, piece, utterance.ivectors, options_.online_ivector_period);
    return piece;
  }

  void AddExtraContext(Piece &piece) const {
    const auto extra = [](bool at_end, int32 end_amount, int32 usual) {
      return at_end && end_amount >= 0 ? end_amount : usual;
    };
    piece.window.begin -=
        extra(piece.origin == 0, options_.extra_left_context_initial, options_.extra_left_context);
    piece.window.end += extra(piece.origin + piece.length == piece.features.rows,
                              options_.extra_right_context_final, options_.extra_right_context);
  }

  const Engine &engine_;
  const Graph &graph_;
  const ComputeOptions &options_;
  int32 period_;  ///< Cuts lie at its multiples.
  Cutting cutting_;
};

}  // namespace

int32 NumOutputRows(const Engine &engine, int32 num_frames) {
  return PieceWithContext(engine.GetGraph(), {}, 0, num_frames,
                          engine.Options().frame_subsampling_factor)
      .outputs.count;
}

HostRows ComputeFrameOutputs(const Engine &engine, std::span<const UtteranceView> utterances) {
  const FrameComputer computer(engine);
  return computer.WantsStreams(utterances) ? computer.AsStreams(utterances)
                                           : computer.InPieces(utterances);
}

}  // namespace nnetkit
