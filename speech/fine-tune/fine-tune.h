#pragma once

// Adapts the network of a model's folder to transcribed speech, and checks that it has gained.

#include "nnet/train/training.h"
#include "speech/decode/recordings.h"

namespace nnetkit {

/// Each has the meaning of the nnet-fine-tune flag of the same name.
struct FineTuneOptions {
  FineTuneOptions();
  void Register(FlagSet &flags);

  TrainOptions train = TrainOptions::ForFineTuning();
  AudioOptions audio;
  int32 num_copies = 0;
  float held_out_share = 0.125f;
  std::string graph;
  std::string extra_words;
  int32 num_threads = 0;
};

/// On the sentences that training did not see. Errors are counted in characters, without spaces,
/// since some models' words are parts of words.
struct HeldOutErrors {
  /// "held out 5 sentences, of 80 characters: 30.0% errors before, and 20.0% after".
  std::string Describe() const;

  int32 sentences = 0;
  int32 characters = 0;
  int32 before = 0;
  int32 after = 0;
};

/// Writes `new_folder`: a copy of `folder` whose network has learnt the speech in the folder
/// `data`. Throws, and writes nothing, if it makes more errors than before.
HeldOutErrors FineTuneFolder(const std::string &folder, const std::string &data,
                             const std::string &new_folder, const FineTuneOptions &options,
                             TrainingListener &listener);

}  // namespace nnetkit
