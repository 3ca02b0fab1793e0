#pragma once

// The transcribed speech of a data folder.

#include "speech/decode/recordings.h"
#include "speech/recognizer.h"

namespace nnetkit {

struct SpokenSentence {
  std::string key;
  std::string text;  ///< As typed. The model has all its words, or their parts.
  Vector samples;
  float sample_rate = 0;

  double Seconds() const { return static_cast<double>(samples.size()) / sample_rate; }
};

/// `folder` has the file `text`, and either wav.scp or recordings that are named by their keys. A
/// long recording is cut at its pauses. One that has no usable transcript is left out with a
/// warning; one that cannot be read is an error.
std::vector<SpokenSentence> ReadSentences(const SpeechModel &model, const std::string &folder,
                                          const AudioOptions &options);

}  // namespace nnetkit
