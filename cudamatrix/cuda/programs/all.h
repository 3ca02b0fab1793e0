#pragma once

// All kernels, for any Device.

#include <variant>

#include "cudamatrix/cuda/programs/channels.h"
#include "cudamatrix/cuda/programs/diff-reduce.h"
#include "cudamatrix/cuda/programs/elementwise.h"
#include "cudamatrix/cuda/programs/gather.h"
#include "cudamatrix/cuda/programs/lstm.h"
#include "cudamatrix/cuda/programs/paths.h"
#include "cudamatrix/cuda/programs/product.h"
#include "cudamatrix/cuda/programs/reduce.h"
#include "cudamatrix/cuda/programs/rowwise.h"
#include "cudamatrix/cuda/programs/update.h"

namespace nnetkit::cuda {

template <class Device>
void RunKernel(Device &device, const cu::Kernel &kernel) {
  std::visit([&](const auto &k) { Run(device, k); }, kernel);
}

}  // namespace nnetkit::cuda
