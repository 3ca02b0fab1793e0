// nnet-train-mpi: training on the ranks of an MPI job.

#include <optional>

#include "bin/train-tool.h"
#include "matrix/log.h"
#include "nnet/mpi/mpi-cluster.h"

namespace nnetkit {
namespace {

void NnetTrainMpi(CommandLine &command) {
  std::optional<MpiCluster> cluster;
  const auto join = [&](DeviceOptions &device) -> const Cluster & {
    const MpiCluster &ranks = cluster.emplace();
    // All ranks would log the same lines. An error still comes from whichever rank has it.
    if (ranks.Rank() != 0) SetLogHandler([](Severity, std::string_view) {});
    device.gpu_index = ranks.LocalRank();
    if (device.num_threads == 0) device.num_threads = ranks.ShareOfCores();
    return ranks;
  };
  RunTrainTool(command,
               "Trains as nnet-train does, on the ranks of a launcher such as mpirun -n 2.", join);
  MpiCluster::Finish();
}

}  // namespace
}  // namespace nnetkit

int main(int argc, char **argv) {
  return nnetkit::RunTool("nnet-train-mpi", nnetkit::NnetTrainMpi, argc, argv);
}
