#include "nnet/compute/minibatch.h"

#include <algorithm>

#include "matrix/error.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

/// Kaldi's allowance for online i-vectors that stop before the features do.
constexpr int32 kMostFramesWithoutIvector = 50;

IndexRange StoredTimes(const Piece &piece) {
  if (piece.features.rows == 0) return {};
  const auto clamped = [&](int32 t) {
    return std::clamp(t, -piece.origin, piece.features.rows - 1 - piece.origin);
  };
  return {clamped(piece.window.begin), clamped(piece.window.end - 1) + 1};
}

}  // namespace

std::vector<IndexRange> CutFrames(int32 frames, int32 size, int32 period, bool evenly) {
  const int64 periods = std::max(DivideUp(frames, period), 1);
  const int64 each = std::max(size / period, 1);
  const int64 count = DivideUp(periods, each);
  const auto start = [&](int64 i) {
    return static_cast<int32>(
        std::min<int64>((evenly ? periods * i / count : each * i) * period, frames));
  };
  std::vector<IndexRange> cuts(count);
  for (int64 i = 0; i < count; ++i) cuts[i] = {start(i), start(i + 1)};
  return cuts;
}

Piece PieceWithContext(const Graph &graph, ConstMatrixView features, int32 origin, int32 length,
                       int32 factor) {
  const int32 axis = graph.Output().axis;
  const int32 times = axis == kInputAxis ? length : axis;
  Piece piece = {features, origin, {}, length, {0, factor, DivideUp(times, factor)}};
  if (length == 0) return piece;
  const Context context = graph.ContextOf(kInputAxis);
  const int32 end = graph.HasStages() ? length : piece.outputs.Last() + 1;
  piece.window = {-context.left, end + context.right};
  return piece;
}

Piece PooledPiece(const Graph &graph, ConstMatrixView features, int32 fewest_frames) {
  const int32 length = std::max(features.rows, fewest_frames);
  const Context context = graph.HasStages() ? graph.ContextOf(kInputAxis) : Context{};
  return {.features = features,
          .origin = -((length - features.rows) / 2),
          .window = {-context.left, length + context.right},
          .length = length,
          .outputs = {0, 1, 1}};
}

ConstVectorView IvectorFor(const Graph &graph, const Piece &piece, ConstMatrixView ivectors,
                           int32 period) {
  if (ivectors.rows == 0 || graph.Find<op::Ivector>() == nullptr) return {};
  const int32 last = ivectors.rows - 1;
  if (period == 0 && last > 0) Fail("{} i-vectors need an online i-vector period", ivectors.rows);
  const int32 middle = piece.origin + (graph.HasStages() ? piece.length : piece.outputs.Last()) / 2;
  const int32 row = period == 0 ? 0 : std::max(middle, 0) / period;
  if (int64{row - last} * period > kMostFramesWithoutIvector) {
    Fail("{} online i-vectors with period {} are too few for {} frames", ivectors.rows, period,
         piece.features.rows);
  }
  return {ivectors.Row(std::min(row, last)), static_cast<size_t>(ivectors.cols)};
}

void CheckWidths(const Graph &graph, ConstMatrixView features, int32 ivector_dim) {
  if (features.rows > kMaxFrames)
    Fail("{} frames exceed the limit of {}", features.rows, kMaxFrames);
  const Step *input = graph.Find<op::Features>();
  if (input != nullptr && features.rows > 0 && features.cols != input->dim) {
    Fail("the features have dimension {}, but the model takes {}", features.cols, input->dim);
  }
  const Step *ivector = graph.Find<op::Ivector>();
  if (ivector == nullptr || ivector_dim == ivector->dim) return;
  if (ivector_dim == 0) Fail("the model needs an i-vector of dimension {}", ivector->dim);
  Fail("the i-vector has dimension {}, but the model takes {}", ivector_dim, ivector->dim);
}

Minibatch::Minibatch(const Graph &graph, std::span<const Piece> pieces) {
  int64 rows = 0;
  for (const Piece &piece : pieces) {
    InSequence(static_cast<int32>(shapes.size()), [&] {
      CheckWidths(graph, piece.features, static_cast<int32>(piece.ivector.size()));
    });
    shapes.push_back({StoredTimes(piece), piece.window, piece.length, piece.outputs});
    rows += shapes.back().stored.Size();
  }
  if (rows > kMaxFrames) Fail("a minibatch of {} frames exceeds the limit of {}", rows, kMaxFrames);

  if (const Step *input = graph.Find<op::Features>()) {
    Matrix host(static_cast<int32>(rows), input->dim, Init::kUndefined);
    for (int32 n = 0, row = 0; n < std::ssize(pieces); row += shapes[n++].stored.Size()) {
      const IndexRange stored = shapes[n].stored;
      if (stored.Size() == 0) continue;
      CopyMatrix(pieces[n].features.RowRange(pieces[n].origin + stored.begin, stored.Size()),
                 host.View().RowRange(row, stored.Size()));
    }
    features = Value(CuMatrix(host));
  }
  if (const Step *ivector = graph.Find<op::Ivector>()) {
    Matrix host(static_cast<int32>(pieces.size()), ivector->dim, Init::kUndefined);
    for (int32 n = 0; n < host.NumRows(); ++n) {
      CopyMatrix(AsRow(pieces[n].ivector), host.View().RowRange(n, 1));
    }
    ivectors = Value(CuMatrix(host));
  }
}

}  // namespace nnetkit
