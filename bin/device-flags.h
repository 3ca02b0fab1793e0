#pragma once

// The flags that choose a tool's device, precision and threads.

#include "bin/command-line.h"
#include "cudamatrix/device.h"

namespace nnetkit {

struct DeviceFlags : DeviceOptions {
  void Register(CommandLine &command);
  void Select(const CommandLine &command) const;
};

}  // namespace nnetkit
