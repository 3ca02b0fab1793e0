#pragma once

// What a device offers. Only cudamatrix/ and its tests need this header.

#include <cstddef>
#include <memory>
#include <string>

#include "cudamatrix/active-device.h"
#include "cudamatrix/kernels.h"

namespace nnetkit {

/// A copy of `rows` rows of `row_bytes` each, none of them 0. Strides are in bytes.
struct Transfer {
  enum class Direction { kToDevice, kToHost, kOnDevice };

  Direction direction = Direction::kOnDevice;
  const void *from = nullptr;
  void *to = nullptr;
  size_t row_bytes = 0;
  size_t rows = 1;
  size_t from_stride = 0;
  size_t to_stride = 0;
};

/// Any number of threads may use a back end at once. It is never destroyed, so that a matrix may
/// be as long-lived as it likes.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Whether the host may touch the memory that Allocate returns.
  virtual bool IsHost() const = 0;
  virtual std::string Describe() const = 0;

  virtual void *Allocate(size_t bytes) = 0;
  virtual void Free(void *data) noexcept = 0;
  virtual void ReleaseSpares() {}
  /// Done with the host's memory when it returns.
  virtual void Copy(const Transfer &transfer) = 0;
  /// A copy that the host can read, without gaps between its rows.
  virtual std::shared_ptr<const void> Fetch(CuConstView matrix) {
    const auto copy = std::make_shared<const Matrix>(ToHost(matrix));
    return {copy, copy->View().data};
  }

  /// The kernel's shapes have been checked.
  virtual void Run(const cu::Kernel &kernel) = 0;
  virtual std::unique_ptr<cu::PreparedWeights> PrepareWeights(CuConstView weights,
                                                              std::span<const int32> /*spans*/) {
    return std::make_unique<cu::PreparedWeights>(CuMatrix(weights));
  }
  virtual void Synchronize() = 0;
};

Backend &CpuBackend();
/// Throws an Error that says why, if no GPU can be used. A process opens one GPU at most.
Backend &OpenGpuBackend(const DeviceOptions &options);

Backend &ActiveBackend();
void SetActiveBackend(Backend &backend);

/// Carries out a transfer of which both ends are in the host's reach.
void CopyOnHost(const Transfer &transfer);

}  // namespace nnetkit
