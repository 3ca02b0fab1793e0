#pragma once

// The flags that choose a tool's device, precision and threads.

#include "bin/kaldi/twins.h"
#include "matrix/log.h"
#include "nnet/inference/flags.h"

namespace nnetkit {

struct DeviceFlags : DeviceOptions {
  void Register(CommandLine &command) { RegisterDeviceFlags(command, *this); }

  void Select(const CommandLine &command) const {
    HasKaldiName(command) ? SelectDeviceOrCpu(*this) : SelectDevice(*this);
    if (command.Verbosity() > 0) Log("computing on {}", DescribeDevice());
  }
};

}  // namespace nnetkit
