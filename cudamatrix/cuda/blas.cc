// Opens cuBLAS at run time, and calls its product.

#include "cudamatrix/cuda/blas.h"

#include "cudamatrix/cuda/runtime.h"
#include "cudamatrix/cuda/shared-library.h"
#include "matrix/error.h"

namespace nnetkit::cuda {
namespace {

/// The few functions that we call are the same in all of these versions.
struct Library : SharedLibrary {
  Library()
      : SharedLibrary("cuBLAS 12 or 13", {fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR),
                                          "libcublas.so.13", "libcublas.so.12"}) {}

  NNETKIT_IMPORT(cublasCreate_v2);
  NNETKIT_IMPORT(cublasDestroy_v2);
  NNETKIT_IMPORT(cublasSetStream_v2);
  NNETKIT_IMPORT(cublasGemmEx_64);
  NNETKIT_IMPORT(cublasGetStatusString);
};

const Library &Cublas() {
  static const Library library;
  return library;
}

void Check(cublasStatus_t status, const char *what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    throw OutOfMemory(fmt::format("out of GPU memory in {}", what));
  Fail("{} failed: {}", what, Cublas().cublasGetStatusString(status));
}

/// cuBLAS gives one status both when a GPU has no room for it and when it cannot run there at all.
[[noreturn]] void FailToStart() {
  constexpr size_t kAmpleBytes = size_t{512} << 20U;
  size_t free = 0, total = 0;
  cuda::Check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  if (free < kAmpleBytes) throw OutOfMemory("out of GPU memory in cublasCreate");
  Fail(
      "cuBLAS cannot start, though the GPU has {} MiB free; is the driver older than cuBLAS needs?",
      free >> 20U);
}

/// For operands that are floats: cuBLAS may round them as it reads them.
cublasComputeType_t ComputeType(Precision precision) {
  if (precision == Precision::kTf32) return CUBLAS_COMPUTE_32F_FAST_TF32;
  if (precision == Precision::kBf16) return CUBLAS_COMPUTE_32F_FAST_16BF;
  return CUBLAS_COMPUTE_32F;
}

cublasOperation_t Operation(const Gemm::Operand &operand) {
  return operand.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace

Blas::Blas(cudaStream_t stream) {
  cublasStatus_t status = Cublas().cublasCreate_v2(&handle_);
  if (status == CUBLAS_STATUS_NOT_INITIALIZED) FailToStart();
  Check(status, "cublasCreate");
  status = Cublas().cublasSetStream_v2(handle_, stream);
  if (status != CUBLAS_STATUS_SUCCESS) Cublas().cublasDestroy_v2(handle_);
  Check(status, "cublasSetStream");
}

Blas::~Blas() { Cublas().cublasDestroy_v2(handle_); }

void Blas::Multiply(const Gemm &g, Precision precision) {
  const cudaDataType type = g.bf16_operands ? CUDA_R_16BF : CUDA_R_32F;
  Check(Cublas().cublasGemmEx_64(
            handle_, Operation(g.a), Operation(g.b), g.m, g.n, g.k, &g.alpha, g.a.data, type,
            g.a.leading, g.b.data, type, g.b.leading, &g.beta, g.c, CUDA_R_32F, g.c_leading,
            g.bf16_operands ? CUBLAS_COMPUTE_32F : ComputeType(precision), CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
}

}  // namespace nnetkit::cuda
