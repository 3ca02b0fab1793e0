#pragma once

// The choice of the process's GPU.

#include "cudamatrix/device.h"

namespace nnetkit::cuda {

/// The GPUs that the process can see. Throws if there are none.
int32 NumGpus();

/// Opens a GPU as `options` ask, with all that its first product will need, and returns its number.
/// Throws an Error that says why, if none can be used.
int32 ChooseGpu(const DeviceOptions &options);

}  // namespace nnetkit::cuda
