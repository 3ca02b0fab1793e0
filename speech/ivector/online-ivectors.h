#pragma once

// One speaker's i-vector, as frames arrive and as the search revises which of them are speech.

#include <deque>

#include "speech/ivector/extractor.h"

namespace nnetkit {

/// What a speaker's earlier utterances hand on.
struct SpeakerMemory {
  FrameSums cmvn;
  IvectorStats stats;
};

class OnlineIvectors {
 public:
  /// `extractor` must outlive it.
  explicit OnlineIvectors(const IvectorExtractor &extractor, SpeakerMemory memory = {});

  /// Takes the next features, which may be the `last`. A frame is ready once its right context has
  /// arrived, and weighs 0 until it is given a weight.
  void Accept(ConstMatrixView features, bool last);
  /// The frames [FirstOpenFrame, NumFramesReady) can be weighed.
  int64 FirstOpenFrame() const { return first_open_; }
  int64 NumFramesReady() const { return first_open_ + std::ssize(frames_); }

  /// Replaces the frame's part of the statistics.
  void SetWeight(int64 frame, float weight);
  /// The weights of the frames before `frame` are final, so their memory is freed.
  void Settle(int64 frame);
  /// Scales the statistics down, if need be, to count as `frames`.
  void Forget(float frames);

  /// The i-vector for the weights so far.
  const Vector &Ivector();
  /// For the speaker's next utterance.
  SpeakerMemory Memory();

 private:
  struct Candidate {
    int32 gaussian;
    float likelihood;  ///< Over that of the frame's best Gaussian.
    float counted;     ///< What the statistics hold of this frame and Gaussian.
  };

  struct Frame {
    Vector projected;
    std::vector<Candidate> candidates;  ///< The best first.
    float weight = 0;
  };

  /// The last frames of one stream of features, which later ones are spliced with.
  Matrix Splice(Matrix &recent, ConstMatrixView features, bool last) const;
  std::vector<Candidate> BestGaussians(ConstVectorView log_likelihoods) const;
  void AccumulateChanges();

  const IvectorExtractor &extractor_;
  OnlineCmvn cmvn_;
  Matrix recent_raw_;
  Matrix recent_normalized_;
  std::deque<Frame> frames_;
  int64 first_open_ = 0;
  std::vector<IvectorExtractor::GaussianSums> changes_;
  IvectorStats stats_;
  Vector ivector_;  ///< Empty if the statistics have changed since it was solved.
};

/// What ivector-extract-online2 gives for an utterance: row i has seen the frames up to i * period.
/// `weights` has one for each frame, or none. `memory` is brought up to date. With `repeat`,
/// each frame has a row: that of the latest period.
Matrix ExtractIvectors(const IvectorExtractor &extractor, ConstMatrixView features, int32 period,
                       ConstVectorView weights, SpeakerMemory &memory, bool repeat = false);

}  // namespace nnetkit
