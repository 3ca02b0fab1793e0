#include "bin/command-line.h"
#include "cudamatrix/device.h"
#include "matrix/error.h"
#include "tests/bench/bench.h"
#include "tests/bench/configs.h"

namespace nnetkit::bench {
namespace {

constexpr void (*kSuites[])() = {Kernels, Operators, Peak, Products, Recursions, Networks};

void PrintConfig(const std::string &name) {
  for (const Network &network : AllNetworks()) {
    if (network.name == name) return Print(network.config);
  }
  Fail("there is no benchmark network {}", name);
}

void Bench(CommandLine &command) {
  DeviceOptions device{.num_threads = 1};
  std::string only;
  std::string network;
  std::string model;
  command.Describe("Times kernels, components and networks.", "--only=operators --num-threads=2");
  command.Flag("only", only, Role::kText,
               "Run only the rows whose \"heading: name\" holds this text");
  command.Flag("use-gpu", device.use_gpu, Role::kText, "yes, no, optional or wait");
  command.Flag("precision", device.precision, Role::kText,
               "Of matrix products: fp32, bf16, tf32 (GPU) or int8 (CPU)");
  command.Flag("num-threads", device.num_threads, "0 for the cores that the process may use");
  command.Flag("print-config", network, Role::kText,
               "Only print the config of this benchmark network");
  command.Flag("model", model, Role::kFileIn,
               "Only time streams of this chain model, in the recogniser's blocks");
  command.Parse();
  if (!network.empty()) return PrintConfig(network);
  SelectDevice(device);
  Table::SetFilter(only);
  Print(DescribeDevice() + "\n");
  if (!model.empty()) return AcousticModel(model);
  for (const auto suite : kSuites) suite();
}

}  // namespace
}  // namespace nnetkit::bench

int main(int argc, char **argv) {
  return nnetkit::RunTool("bench", nnetkit::bench::Bench, argc, argv);
}
