#include "nnet/inference/frame-outputs.h"

#include <algorithm>
#include <numeric>

#include "matrix/error.h"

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

/// False if a frame's output is the same wherever the utterance is cut.
bool DependsOnChunk(const Engine &engine) {
  const Graph &graph = engine.GetGraph();
  if (engine.IvectorDim() > 0 && engine.Options().online_ivector_period > 0) return true;
  for (const Step &step : graph.steps) {
    if (step.GetWindow()) return true;
    for (const Part &part : step.parts) {
      if (DependsOnChunk(graph, part.expr)) return true;
    }
  }
  return false;
}

class Chunker {
 public:
  explicit Chunker(const Engine &engine)
      : engine_(engine),
        graph_(engine.GetGraph()),
        options_(engine.Options()),
        is_whole_(graph_.HasStages()),
        follows_kaldi_(!is_whole_ && DependsOnChunk(engine)) {}

  void Cut(const UtteranceView &utterance, std::vector<Piece> &pieces) const {
    CheckWidths(graph_, utterance.features, utterance.ivectors.cols);
    const int32 frames = utterance.features.rows;
    for (const IndexRange chunk : Chunks(frames)) {
      Piece piece = PieceWithContext(graph_, utterance.features, chunk.begin, chunk.Size(),
                                     options_.frame_subsampling_factor);
      if (follows_kaldi_ && frames > 0) AddExtraContext(piece);
      piece.ivector = IvectorFor(graph_, piece, utterance.ivectors, options_.online_ivector_period);
      pieces.push_back(piece);
    }
  }

 private:
  std::vector<IndexRange> Chunks(int32 frames) const {
    if (is_whole_) return {{0, frames}};
    const int32 period = std::lcm(options_.frame_subsampling_factor, graph_.modulus);
    if (follows_kaldi_) {
      return CutFrames(frames, RoundUp(std::min(options_.frames_per_chunk, frames), period),
                       period);
    }
    // Blocks are long enough that their shared context costs little.
    const Context context = graph_.ContextOf(kInputAxis);
    const int32 longest = std::max(2 * engine_.BatchFrames(), 8 * (context.left + context.right));
    return CutFrames(frames, longest, period, true);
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
  bool is_whole_;
  bool follows_kaldi_;
};

}  // namespace

int32 NumOutputRows(const Engine &engine, int32 num_frames) {
  return PieceWithContext(engine.GetGraph(), {}, 0, num_frames,
                          engine.Options().frame_subsampling_factor)
      .outputs.count;
}

HostRows ComputeFrameOutputs(const Engine &engine, std::span<const UtteranceView> utterances) {
  const Chunker chunker(engine);
  std::vector<Piece> pieces;
  std::vector<int32> owners;
  for (int32 u = 0; u < std::ssize(utterances); ++u) {
    InSequence(u, [&] { chunker.Cut(utterances[u], pieces); });
    owners.resize(pieces.size(), u);
  }
  return engine.Run(pieces, owners);
}

}  // namespace nnetkit
