#pragma once

// All that a run needs to go on as if it had not stopped. Randomness needs no state: it is derived
// from the seed, the epoch and the update.

#include <map>
#include <string>
#include <vector>

#include "nnet/train/loss.h"
#include "nnet/train/optimizer.h"

namespace nnetkit {

class Output;

struct EpochRecord {
  double learning_rate = 0;  ///< At its last update so far.
  Score train;
  Score valid;  ///< Of weight 0 if there is no validation set.
};

struct TrainingState {
  /// Whatever shapes the result, by name. A run resumes only under the same ones.
  std::map<std::string, std::string> settings;
  int32 updates_done = 0;
  std::vector<EpochRecord> epochs;  ///< The last may be under way.
};

void WriteCheckpoint(const TrainingState &state, const Nnet &nnet, const Optimizer &optimizer,
                     Output &output);

/// Restores `state`, the network's parameters and statistics, and the optimiser. Throws if the
/// settings or the network's shape differ from the stored ones.
void ReadCheckpoint(Input &input, TrainingState &state, Nnet &nnet, Optimizer &optimizer);

}  // namespace nnetkit
