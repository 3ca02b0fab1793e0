#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nnet/train/checkpoint.h"
#include "nnet/train/dropout-schedule.h"
#include "nnet/train/evaluate.h"
#include "nnet/train/freezer.h"

namespace nnetkit {

enum class Schedule { kCosine, kExponential, kConstant };

/// Each has the meaning of the nnet-train flag of the same name.
struct TrainOptions {
  LossOptions loss;
  OptimizerOptions optimizer;
  ExampleOptions examples;
  int32 num_epochs = 10;
  int32 minibatch_size = 32;
  BaseFloat learning_rate = 0.003f;
  BaseFloat final_learning_rate = 0.00003f;
  Schedule schedule = Schedule::kCosine;
  std::string dropout_schedule;
  std::string freeze;
  bool freeze_stats = false;
  bool frame_shifts = false;
  int32 seed = 0;
  std::string checkpoint;  ///< None if empty.
  int32 checkpoint_steps = 1000;
};

/// The rate at a step. It rises from 0 over the first twentieth of the run, or 200 steps if fewer.
BaseFloat LearningRate(const TrainOptions &options, int64 step, int64 num_steps);

class Trainer {
 public:
  /// The graph is the network's, for the outputs of the corpora's losses. `valid` may be null.
  Trainer(Nnet &nnet, const Graph &graph, const Corpus &train, const Corpus *valid,
          TrainOptions options, const Cluster &cluster);

  void Resume(Input &checkpoint);

  bool Done() const { return state_.steps_done == num_steps_; }
  /// The epoch that RunEpoch will work on, from 1, and its examples that are yet to be seen.
  int32 NextEpoch() const { return state_.steps_done / steps_per_epoch_ + 1; }
  int64 ExamplesLeftInEpoch() const;
  /// Trains to the end of that epoch, and validates.
  void RunEpoch(const ProgressCallback &progress);
  const std::vector<EpochRecord> &Epochs() const { return state_.epochs; }

  /// Brings the network's stored statistics up to date. Throws if its output is then not finite.
  void Finish();
  /// After Finish: the mean of the output's probabilities, on a sample of the examples.
  Vector Priors() const;

 private:
  Score Step(const LoadedExamples &loaded, std::span<const Example> all,
             std::span<const Example> mine);
  /// The same examples each time, from all over the corpus.
  std::vector<Example> Sample(size_t size) const;
  void RenewStatistics();
  Score Validate();
  void Save() const;

  Nnet &nnet_;
  const Graph &graph_;
  TrainOptions options_;
  const Cluster &cluster_;
  ExampleSource train_;
  std::optional<ExampleSource> valid_;
  Runner runner_;
  DropoutSchedule dropout_;
  std::optional<Freezer> freezer_;  ///< Until Finish.
  Optimizer optimizer_;
  int64 examples_per_epoch_;
  int32 steps_per_epoch_;
  int64 num_steps_;
  TrainingState state_;
};

/// Labels are scored on whole utterances; frames in the chunks that they are trained in.
ExampleOptions ForScoring(ExampleOptions options, const Loss &loss);

}  // namespace nnetkit
