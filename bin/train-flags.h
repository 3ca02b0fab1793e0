#pragma once

#include "bin/corpus-flags.h"
#include "nnet/train/trainer.h"

namespace nnetkit {

/// The flags of nnet-train.
struct TrainFlags : CorpusFlags {
  void Register(CommandLine &command);
  /// After Parse: fills in the defaults that depend on other flags, and refuses those that cannot
  /// act.
  void Complete(CommandLine &command, const std::string &model_out);

  TrainOptions train;
  bool fine_tune = false;
  std::string valid_features;
  std::string valid_targets;
  std::string history;
  bool resume = false;
  bool binary = true;

 private:
  void ChooseDefaults(const CommandLine &command);
};

}  // namespace nnetkit
