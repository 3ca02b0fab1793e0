#pragma once

// Tries a network on the GPU and on the CPU before the GPU is trusted with it.

#include "nnet/compute/graph.h"

namespace nnetkit {

/// Throws if the active GPU and the CPU differ on a few short made-up utterances: in the outputs,
/// or with `training` in the gradients. On the CPU it does nothing.
void CheckGpuOnSample(const Nnet &nnet, const GraphEnds &ends, bool training);

}  // namespace nnetkit
