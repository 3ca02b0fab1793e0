#pragma once

// Copies between the host and the GPU, by way of pinned memory.

#include <array>
#include <memory>
#include <type_traits>

#include "cudamatrix/cuda/runtime.h"

namespace nnetkit::cuda {

/// For one thread at a time. It has two buffers: the host fills or empties one while the GPU
/// copies the other. An upload waits for the stream only when both are full.
class Staging {
 public:
  explicit Staging(cudaStream_t stream);

  void Copy(const Transfer &transfer);

 private:
  struct Release {
    void operator()(char *bytes) const { cudaFreeHost(bytes); }
    void operator()(cudaEvent_t event) const { cudaEventDestroy(event); }
  };

  struct Buffer {
    std::unique_ptr<char, Release> bytes;
    /// Recorded after the last copy that used the buffer.
    std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, Release> idle;
  };

  void Upload(const Transfer &transfer);
  void Download(const Transfer &transfer);
  /// Turns to the other buffer, once that is idle.
  void Switch();
  void EnqueueOnCurrent(const Transfer &piece);

  cudaStream_t stream_;
  std::array<Buffer, 2> buffers_;
  size_t current_ = 0;
  size_t used_ = 0;  ///< Of the current buffer.
};

}  // namespace nnetkit::cuda
