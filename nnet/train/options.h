#pragma once

// The options of training and scoring. Each is declared once, in a Register function, which gives
// both its flag and its entry among a checkpoint's settings.

#include "matrix/options/flag-set.h"
#include "nnet/train/examples.h"
#include "nnet/train/optimizer.h"

namespace nnetkit {

/// How features and their targets become examples.
struct DataOptions {
  void RegisterFeatures(FlagSet &flags);
  void RegisterOutput(FlagSet &flags);
  /// All the flags.
  void Register(FlagSet &flags);
  /// After Register and parsing: takes defaults from the model, and refuses flags that cannot act.
  void Complete(const FlagSet &flags, const Model &model);

  bool HasTranscripts() const {
    return loss.target_type == TargetType::kGraph || loss.target_type == TargetType::kCtc;
  }

  CorpusOptions corpus;
  LossOptions loss;
  ExampleOptions examples;
};

enum class Schedule { kCosine, kExponential, kConstant };

/// The relative rate for fine-tuning. Adam moves every weight by about the rate, so a step changes
/// a large network more: the rate falls with the root of the number of parameters.
BaseFloat FineTuningRate(const Nnet &nnet);

/// Everything that shapes the result of a run.
struct TrainOptions {
  /// Defaults that suit a trained model and little data. The rate is left to FineTuningRate.
  static TrainOptions ForFineTuning();

  void Register(FlagSet &flags);
  /// The few of those flags that fine-tuning a folder takes too.
  void RegisterFineTuning(FlagSet &flags);
  /// After parsing: sets the defaults that depend on the model and on other flags, and refuses
  /// flags that cannot act.
  void Complete(const FlagSet &flags, const Model &model);

  DataOptions data;
  OptimizerOptions optimizer;
  bool fine_tune = false;
  int32 num_epochs = 10;
  int32 minibatch_size = 32;
  BaseFloat learning_rate = 0.003f;
  BaseFloat final_learning_rate = 0.00003f;
  Schedule schedule = Schedule::kCosine;
  std::string dropout_schedule;
  std::string freeze;
  bool freeze_stats = false;
  bool frame_shifts = false;
  BaseFloat first_model_share = 0;
  int32 seed = 0;
};

struct CheckpointOptions {
  void Register(FlagSet &flags);

  std::string path;       ///< Empty for no checkpoint.
  int32 interval = 1000;  ///< In updates.
  bool resume = false;
};

}  // namespace nnetkit
