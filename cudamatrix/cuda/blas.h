#pragma once

// cuBLAS is opened with the GPU: linking it would slow every start, and tie the program to it.

#include "cublas_v2.h"

#include "cudamatrix/active-device.h"
#include "cudamatrix/cuda/gemm.h"

namespace nnetkit::cuda {

/// For one thread at a time. With a handle for each stream, products give the same bits each time.
class Blas {
 public:
  explicit Blas(cudaStream_t stream);
  Blas(const Blas &) = delete;
  Blas &operator=(const Blas &) = delete;
  ~Blas();

  void Multiply(const Gemm &gemm, Precision precision);

 private:
  cublasHandle_t handle_ = nullptr;
};

}  // namespace nnetkit::cuda
