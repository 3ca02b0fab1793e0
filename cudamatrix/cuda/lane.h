#pragma once

// Each thread's CUDA stream, cuBLAS handle and staging buffers.

#include <memory>
#include <type_traits>

#include "cudamatrix/cuda/blas.h"
#include "cudamatrix/cuda/staging.h"

namespace nnetkit::cuda {

/// A stream, with all that one thread needs to work on it. A thread that ends leaves its lane to a
/// later one, and makes no CUDA call: by then the runtime may have shut down.
class Lane {
 public:
  /// The calling thread's lane on `device`, which is made current and must be the same in every
  /// call.
  static Lane &Own(int32 device);
  /// Null if the calling thread has none, and so has no work on the GPU.
  static Lane *OwnIfAny();

  cudaStream_t Stream() const { return stream_.get(); }
  Staging &GetStaging() { return staging_; }
  Blas &GetBlas() { return blas_; }

 private:
  struct Destroy {
    void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
  };

  Lane();

  std::unique_ptr<std::remove_pointer_t<cudaStream_t>, Destroy> stream_;
  Staging staging_;
  Blas blas_;
};

}  // namespace nnetkit::cuda
