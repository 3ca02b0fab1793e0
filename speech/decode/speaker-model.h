#pragma once

// Speaker vectors, as Vosk makes them: an x-vector of an utterance's speech, whitened and scaled.

#include "matrix/features/features.h"
#include "nnet/prepared-model.h"
#include "speech/recognizer.h"
#include "speech/search/phones.h"
#include "speech/search/timed-words.h"

namespace nnetkit {

struct SpeakerModel::Parts {
  explicit Parts(const std::string &folder);

  /// Fills in the result's speaker, from the utterance's samples. Its path has `path_phones`, over
  /// frames of `frame_seconds`.
  void Describe(ConstVectorView samples, float sample_rate, std::span<const TimedLabel> path_phones,
                const Phones &phones, double frame_seconds, Recognition &result) const;

  FeatureOptions features;
  PreparedModel network;
  Vector mean;
  Matrix transform;
};

}  // namespace nnetkit
