#pragma once

// What the files of the CUDA back end share.

#include "cuda_runtime_api.h"

#include <string>

#include "cudamatrix/backend.h"
#include "cudamatrix/cuda/gemm.h"

namespace nnetkit::cuda {

/// Throws Error, or OutOfMemory, unless the call named `what` succeeded.
void Check(cudaError_t status, const char *what);

/// CUDA keeps a current device for each thread.
cudaError_t MakeCurrent(int32 device);

/// The calling thread's stream on the chosen GPU. All of its work goes there.
cudaStream_t OwnStream();

/// On the calling thread's stream.
void Multiply(const Gemm &gemm);
void Launch(const cu::Kernel &kernel);

/// Fails if this build has no code for the current GPU.
cudaError_t ProbeKernels();

}  // namespace nnetkit::cuda
