#pragma once

// One vector for each utterance, from a network that pools over time.

#include "nnet/inference/engine.h"

namespace nnetkit {

class XvectorExtractor {
 public:
  /// Throws if the options are out of range, or the network has no output for a whole utterance.
  XvectorExtractor(const Engine &engine, XvectorOptions options);

  /// A row for each utterance: the mean of its chunks' outputs, weighted by their lengths.
  /// Throws SequenceError with an utterance's place.
  Matrix Compute(std::span<const UtteranceView> utterances) const;

 private:
  void Cut(const UtteranceView &utterance, std::vector<Piece> &pieces) const;

  const Engine &engine_;
  XvectorOptions options_;
  int32 fewest_frames_;
};

}  // namespace nnetkit
