// nnet-train: training in one process.

#include "bin/tools.h"
#include "bin/train-tool.h"

namespace nnetkit {

void NnetTrain(CommandLine &command) {
  const Cluster alone;
  RunTrainTool(command, "Trains a model on features and their targets.",
               [&](DeviceOptions &) -> const Cluster & { return alone; });
}

}  // namespace nnetkit
