#pragma once

// From samples to the network's scores, with i-vectors that follow what the search takes for
// speech.
//
// Samples are cut into blocks of a fixed size, whatever the size of the caller's pieces. What the
// search has found after block k steers the i-vector of block k + 2. So block k + 1 can be scored
// on one thread while block k is searched on another, with the same result as on one.

#include <functional>

#include "speech/ivector/online-ivectors.h"
#include "speech/model/acoustics.h"

namespace nnetkit {

/// What the search knows after a block.
struct SpeechMarks {
  int64 first_frame = 0;     ///< Among the network's outputs. Earlier frames' marks are final.
  std::vector<bool> speech;  ///< For each frame from there to the last one searched.
  bool utterance_ended = false;
};

/// The marks of the best path's last `count` frames. The search began at `first_frame`.
SpeechMarks MarkSpeech(const Search &search, const Phones &phones, int64 first_frame, int32 count);

class ScoreStream {
 public:
  using Searcher = std::function<SpeechMarks(ConstMatrixView scores, bool last)>;

  /// How far back the search may change its marks.
  static constexpr int32 kRevisedFrames = 100;

  /// `acoustics` must outlive it.
  ScoreStream(const Acoustics &acoustics, float sample_rate);

  /// Takes samples, which may be the `last`, and has `search` go through each block that is whole.
  void Accept(ConstVectorView samples, bool last, const Searcher &search);

 private:
  Matrix Score(ConstVectorView block, bool last);
  void WeighFrames();

  const Acoustics &acoustics_;
  FeatureStream features_;
  size_t block_size_;
  Vector unused_;  ///< Samples that make no whole block.
  std::optional<OnlineCmvn> cmvn_;
  std::optional<OnlineIvectors> ivectors_;
  Stream network_;
  SpeechMarks marks_;         ///< For the next block that is scored.
  SpeechMarks latest_marks_;  ///< For the block after that.
};

/// Throws unless `sample_rate` is one that audio may have.
FeatureOptions AtRate(FeatureOptions options, float sample_rate);

}  // namespace nnetkit
