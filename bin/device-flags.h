#pragma once

#include "bin/command-line.h"
#include "cudamatrix/device.h"

namespace nnetkit {

/// The flags of a tool that runs a network.
struct DeviceFlags : DeviceOptions {
  void Register(CommandLine &command);
  void Select(const CommandLine &command) const;
};

}  // namespace nnetkit
