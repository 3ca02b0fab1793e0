#include "bin/device-flags.h"

#include <cstdlib>

#include "bin/kaldi-names.h"
#include "matrix/error.h"
#include "matrix/log.h"

namespace nnetkit {
namespace {

constexpr auto kGpuToolsOfKaldi = std::to_array<std::string_view>(
    {"nnet3-align-compiled", "nnet3-chain-train", "nnet3-compute", "nnet3-compute-batch"});

/// Scripts ask for a GPU whether there is one or not, since a Kaldi without CUDA ignores the flag.
void SelectDeviceOrCpu(DeviceOptions options) {
  try {
    SelectDevice(options);
  } catch (const Error &error) {
    if (options.use_gpu != "yes" && options.use_gpu != "wait") throw;
    options.use_gpu = "no";
    SelectDevice(options);
    Warn("{}; using the CPU", error.what());
  }
}

}  // namespace

void DeviceFlags::Register(CommandLine &command) {
  // Kaldi's scripts start a job for each core.
  if (HasKaldiName(command)) num_threads = 1;
  if (std::ranges::count(kGpuToolsOfKaldi, command.Tool()) > 0) use_gpu = "yes";
  if (const char *wanted = std::getenv("NNETKIT_PRECISION"); wanted != nullptr && *wanted != 0) {
    precision = wanted;
  }
  command.Flag("use-gpu", use_gpu, Role::kText, "yes, no, optional or wait");
  command.Flag("precision", precision, Role::kText,
               "Of matrix products: fp32, bf16, tf32 (GPU) or int8 (CPU)");
  command.Flag("num-threads", num_threads, 0, 4096, "0 for the cores that the process may use");
}

void DeviceFlags::Select(const CommandLine &command) const {
  HasKaldiName(command) ? SelectDeviceOrCpu(*this) : SelectDevice(*this);
  if (command.Verbosity() > 0) Log("computing on {}", DescribeDevice());
}

}  // namespace nnetkit
