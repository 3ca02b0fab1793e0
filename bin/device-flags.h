#pragma once

#include "bin/options.h"
#include "cudamatrix/device.h"
#include "matrix/log.h"

namespace nnetkit {

/// The flags of a tool that runs a network.
struct DeviceFlags : DeviceOptions {
  void Register(CommandLine &command) {
    command.Flag("use-gpu", use_gpu, Role::kText, "yes, no, optional or wait");
    command.Flag("precision", precision, Role::kText,
                 "Of the GPU's matrix products: fp32, tf32 or bf16");
    command.Flag("num-threads", num_threads, 0, 4096, "0 for the cores that the process may use");
  }

  void Select(const CommandLine &command) const {
    SelectDevice(*this);
    if (command.Verbosity() > 0) Log("computing on {}", DescribeDevice());
  }
};

}  // namespace nnetkit
