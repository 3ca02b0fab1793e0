#pragma once

// Where and how the process computes, unless a model is given other settings. A model keeps the
// settings that it was made with.

#include <string>

#include "matrix/exception.h"
#include "matrix/view.h"

namespace nnetkit {

struct DeviceOptions {
  /// "yes" (an error without a GPU), "no" (no CUDA call is made), "optional", or "wait" (until
  /// a GPU that exists is free).
  std::string use_gpu = "no";
  /// The GPU's index, modulo their number; negative for the one with the most free memory.
  int32 gpu_index = -1;
  /// The precision of matrix products: "fp32" or "bf16"; on the GPU also "tf32", and on the CPU
  /// "int8".
  std::string precision = "fp32";
  /// 0 for the cores that the process may use.
  int32 num_threads = 0;
};

void SelectDevice(const DeviceOptions &options);

bool UsingGpu();

/// One line: the GPU's name, or the CPU's instruction set, threads and OpenBLAS kernel.
std::string DescribeDevice();

/// Waits for the calling thread's kernels. A matrix that one thread wrote may be read by another
/// only after this.
void Synchronize();

}  // namespace nnetkit
