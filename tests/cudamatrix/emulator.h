#pragma once

#include <functional>

#include "cudamatrix/backend.h"
#include "cudamatrix/cuda/gemm.h"

namespace nnetkit::test {

/// Runs the CUDA back end's block programs on the host, with their real launch geometry. Blocks,
/// and the threads of each phase, run in an order that changes with each launch, and all fresh
/// memory holds NaN, so a race or a missing write spoils the result. cuBLAS is a plain loop.
Backend &EmulatorBackend();

/// Takes what a kernel would give to a GPU's stream.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual void Launch(std::function<void()> grid) = 0;
  virtual void Multiply(const cuda::Gemm &gemm) = 0;
};

void Emulate(const cu::Kernel &kernel, Queue &queue);

}  // namespace nnetkit::test
