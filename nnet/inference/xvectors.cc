#include "nnet/inference/xvectors.h"

#include <algorithm>

#include "matrix/error.h"
#include "nnet/compute/context.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

int32 ChunkSize(const XvectorOptions &options, int32 num_frames) {
  return options.chunk_size < 0 ? num_frames : std::min(options.chunk_size, num_frames);
}

}  // namespace

bool XvectorOptions::Accepts(int32 num_frames) const {
  return num_frames > 0 && (pad_input || ChunkSize(*this, num_frames) >= min_chunk_size);
}

XvectorExtractor::XvectorExtractor(const Engine &engine, XvectorOptions options)
    : engine_(engine),
      options_(options),
      fewest_frames_(FewestFramesForOneOutput(engine.GetGraph())) {
  if (options.chunk_size == 0 || options.chunk_size < -1) {
    Fail("--chunk-size must be positive or -1, got {}", options.chunk_size);
  }
  if (options.min_chunk_size > kMaxTimeOffset) {
    Fail("--min-chunk-size must be at most {}, got {}", kMaxTimeOffset, options.min_chunk_size);
  }
}

void XvectorExtractor::Cut(const UtteranceView &utterance, std::vector<Piece> &pieces) const {
  const int32 frames = utterance.features.rows;
  if (frames == 0) Fail("it has no frames");
  if (!options_.Accepts(frames))
    Fail("it has no chunk of {} frames, which --min-chunk-size asks for", options_.min_chunk_size);
  for (const IndexRange cut : CutFrames(frames, ChunkSize(options_, frames))) {
    const ConstMatrixView chunk = utterance.features.RowRange(cut.begin, cut.Size());
    if (!options_.pad_input && chunk.rows < options_.min_chunk_size) continue;
    pieces.push_back(PooledPiece(engine_.GetGraph(), chunk, options_.min_chunk_size));
    if (pieces.back().length < fewest_frames_) {
      Fail(
          "a chunk of {} frames is too short for the network, which needs {}; raise "
          "--min-chunk-size",
          pieces.back().length, fewest_frames_);
    }
  }
}

Matrix XvectorExtractor::Compute(std::span<const UtteranceView> utterances) const {
  std::vector<Piece> pieces;
  std::vector<int32> owners;
  for (int32 u = 0; u < std::ssize(utterances); ++u) {
    InSequence(u, [&] { Cut(utterances[u], pieces); });
    owners.resize(pieces.size(), u);
  }
  std::vector<BaseFloat> frames(utterances.size());
  for (size_t p = 0; p < pieces.size(); ++p)
    frames[owners[p]] += static_cast<BaseFloat>(pieces[p].features.rows);

  const HostRows outputs = engine_.Run(pieces, owners);
  const ConstMatrixView rows = outputs.View();
  Matrix xvectors(static_cast<int32>(utterances.size()), rows.cols);
  for (int32 p = 0; p < rows.rows; ++p) {
    const BaseFloat weight = static_cast<BaseFloat>(pieces[p].features.rows) / frames[owners[p]];
    for (int32 c = 0; c < rows.cols; ++c) xvectors(owners[p], c) += weight * rows(p, c);
  }
  return xvectors;
}

}  // namespace nnetkit
