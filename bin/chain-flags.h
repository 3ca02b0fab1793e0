#pragma once

// The flags that nnet-chain-train and nnet-chain-compute-prob share.

#include "bin/device-flags.h"
#include "matrix/error.h"

namespace nnetkit {

struct ChainFlags {
  void Register(CommandLine &command) {
    device.Register(command);
    command.Flag("lwf-scale", lwf_scale, "Must be 0: learning without forgetting is not supported");
    command.Flag("lwf-den-scale", lwf_den_scale, "Must be 0 too");
  }

  /// After Parse: refuses what cannot act, and selects the device.
  void Complete(const CommandLine &command) const {
    if (lwf_scale != 0 || lwf_den_scale != 0)
      Fail(
          "--lwf-scale and --lwf-den-scale are not supported; mix some of the old data in instead");
    device.Select(command);
  }

  DeviceFlags device;
  BaseFloat lwf_scale = 0;
  BaseFloat lwf_den_scale = 0;
};

}  // namespace nnetkit
