#pragma once

// The names and help texts of a prepared model's options, for the tools, C and Python alike.

#include "cudamatrix/device.h"
#include "matrix/options/flag-set.h"
#include "nnet/prepared-model.h"

namespace nnetkit {

/// NNETKIT_PRECISION, in the environment, is the default of --precision.
void RegisterDeviceFlags(FlagSet &flags, DeviceOptions &options);
/// --output-node and --optimization.*.
void RegisterGraphFlags(FlagSet &flags, ComputeOptions &options);
void RegisterChunkFlags(FlagSet &flags, ComputeOptions &options);
/// Once the flags are set: an extra context asks for chunks, even if it is 0.
void CompleteChunkFlags(const FlagSet &flags, ComputeOptions &options);
/// --use-priors, --acoustic-scale and --apply-exp.
void RegisterPostProcessingFlags(FlagSet &flags, ComputeOptions &options);
void RegisterXvectorFlags(FlagSet &flags, XvectorOptions &options);

/// The flags that steer Kaldi's compiler, apart from --optimization.optimize.
void IgnoreKaldiOptimizationFlags(FlagSet &flags);

}  // namespace nnetkit
