#pragma once

// Training a model on a corpus: epochs, the learning rate's schedule, validation and checkpoints.

#include "nnet/train/checkpoint.h"
#include "nnet/train/evaluate.h"
#include "nnet/train/options.h"

namespace nnetkit {

/// Features, and the loss that holds their targets.
struct LabelledFeatures {
  IndexedTable<Matrix> features;
  std::shared_ptr<Loss> loss;
};

/// Its progress is in examples, and starts anew with each epoch.
struct TrainingListener : ProgressListener {
  /// Called after each epoch, with all the epochs so far.
  virtual void EndEpoch(std::span<const EpochRecord> /*epochs*/) {}
};

struct TrainingRun {
  TrainOptions options;
  CheckpointOptions checkpoint;
  LabelledFeatures train;
  std::optional<LabelledFeatures> valid;  ///< Scored after each epoch.
};

/// Trains the network, renews its statistics, and sets the priors of a hybrid model. Throws if a
/// loss or an update is not finite, or if it would replace a checkpoint that it does not resume.
std::vector<EpochRecord> Train(Model &model, TrainingRun run, TrainingListener &listener,
                               const Cluster &cluster = {});

/// Moves the parameters of `nnet` by `share` of the way to those of `other`, which has its shape.
void AverageParameters(BaseFloat share, Nnet &other, Nnet &nnet);

/// The rate rises from 0 over the first twentieth of the run, or 200 updates if those are fewer.
BaseFloat LearningRate(const TrainOptions &options, int64 update, int64 num_updates);

}  // namespace nnetkit
