#pragma once

// From stretches of utterances on the host to what the planner and the executor take.

#include <span>
#include <vector>

#include "nnet/compute/executor.h"

namespace nnetkit {

/// A stretch of an utterance that runs as one sequence, in a time of its own.
struct Piece {
  ConstMatrixView features;  ///< The whole utterance; frames beyond it repeat its first or last.
  int32 origin = 0;          ///< The frame that is t = 0. It may be negative.
  IndexRange window;         ///< The times at which the input exists.
  int32 length = 0;          ///< A stage reads the times [0, length).
  FrameRun outputs;
  ConstVectorView ivector;
};

/// Cuts [0, frames) at multiples of `period`, into stretches of `size` and a shorter last one, or
/// with `evenly` into as many of nearly one size. No frames give one empty stretch.
std::vector<IndexRange> CutFrames(int32 frames, int32 size, int32 period = 1, bool evenly = false);

/// `length` frames from `origin` on, with the graph's context on both sides, for every
/// `factor`-th output.
Piece PieceWithContext(const Graph &graph, ConstMatrixView features, int32 origin, int32 length,
                       int32 factor = 1);

/// All of `features`, for the one output at t = 0 of a network that pools over time. Short features
/// are padded to `fewest_frames`, with the smaller half on the left. StatisticsPooling gets no
/// context beyond that, as in Kaldi; a stage gets the graph's context.
Piece PooledPiece(const Graph &graph, ConstMatrixView features, int32 fewest_frames);

/// The utterance's i-vector if `period` is 0, or else the online one of the piece's middle.
ConstVectorView IvectorFor(const Graph &graph, const Piece &piece, ConstMatrixView ivectors,
                           int32 period);

/// Throws, naming both widths, if the features or the i-vector do not fit the graph.
void CheckWidths(const Graph &graph, ConstMatrixView features, int32 ivector_dim);

struct Minibatch {
  /// Throws SequenceError for a piece that fails CheckWidths.
  Minibatch(const Graph &graph, std::span<const Piece> pieces);

  std::vector<SequenceShape> shapes;
  Value features;
  Value ivectors;
};

}  // namespace nnetkit
