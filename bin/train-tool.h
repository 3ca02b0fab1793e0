#pragma once

// The body of nnet-train and of nnet-train-mpi.

#include <functional>

#include "bin/command-line.h"
#include "cudamatrix/device.h"
#include "nnet/train/cluster.h"

namespace nnetkit {

/// Returns the processes that train together, and may fill in this one's share of the devices.
using JoinCluster = std::function<const Cluster &(DeviceOptions &)>;

/// `join` is called only if the command line asks for work.
void RunTrainTool(CommandLine &command, std::string_view summary, const JoinCluster &join);

}  // namespace nnetkit
