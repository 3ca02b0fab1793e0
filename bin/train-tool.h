#pragma once

// The body of nnet-train and of nnet-train-mpi, and the log that they share with nnet-fine-tune.

#include <functional>

#include "bin/command-line.h"
#include "bin/corpus-flags.h"
#include "cudamatrix/device.h"
#include "nnet/train/cluster.h"

namespace nnetkit {

/// Logs each epoch, and rewrites the history file if there is one.
struct EpochLog : ProgressBar {
  void Add(int64 frames, int64 count) override;
  void EndEpoch(std::span<const EpochRecord> epochs) override;

  int32 num_epochs = 0;
  bool is_first_rank = true;
  std::string history;
  double speed = 0;
};

/// Returns the processes that train together, and may fill in this one's share of the devices.
using JoinCluster = std::function<const Cluster &(DeviceOptions &)>;

/// `join` is called only if the command line asks for work.
void RunTrainTool(CommandLine &command, std::string_view summary, const JoinCluster &join);

}  // namespace nnetkit
