#pragma once

// What nnet-chain-train and nnet-chain-compute-prob share.

#include <functional>

#include "bin/device-flags.h"
#include "nnet/train/chain-runner.h"

namespace nnetkit {

struct ChainFlags : ChainOptions {
  void Register(CommandLine &command);
  /// After Parse: refuses what cannot act, and selects the device.
  void Complete(const CommandLine &command) const;

  DeviceFlags device;
  BaseFloat lwf_scale = 0;
  BaseFloat lwf_den_scale = 0;
};

/// Calls `use` with each example, while the next is read. It returns whether the objective could be
/// computed; those for which it could not are named and counted. Errors name the example.
void ForEachExample(const std::string &rspecifier,
                    const std::function<bool(const ChainExample &)> &use);

/// The objective for each frame, as "-0.1", or with an l2 term as "-0.1 + -0.02 = -0.12".
std::string PerFrame(const ChainTotals &totals);

}  // namespace nnetkit
