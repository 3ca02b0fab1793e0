#pragma once

// The device that a thread computes on: the process's default, or that of a model.

#include <memory>

#include "cudamatrix/cu-view.h"
#include "cudamatrix/device.h"
#include "matrix/matrix.h"
#include "matrix/threads.h"

namespace nnetkit {

class Backend;

/// The precision of matrix products.
enum class Precision { kFp32, kTf32, kBf16, kInt8 };

struct Device {
  Backend *backend = nullptr;
  Precision precision = Precision::kFp32;
  int32 num_threads = 0;  ///< 0 for the process's default.
};

/// Throws if the options are wrong, or cannot be met. An empty string among them stands for the
/// active device's setting.
Device OpenDevice(const DeviceOptions &options);

/// The device of the thread's DeviceScope, or else of SelectDevice.
Device ActiveDevice();

/// Makes `device`, which must outlive it, the one that the calling thread computes on.
class DeviceScope : ThreadScope {
 public:
  explicit DeviceScope(const Device &device) : ThreadScope({device.num_threads, &device}) {}
};

/// Lets the host read `rows`, which `owner` keeps alive. Where that takes a copy, `owner` keeps the
/// copy instead.
ConstMatrixView ShareWithHost(CuConstView rows, std::shared_ptr<const void> &owner);

/// Gives the host's freed memory back to the system. A GPU's stays pooled, since that would stall
/// it.
void ReleaseSpareMemory();

/// How many minibatches are best computed at once, each by a thread.
int32 ConcurrentBatches();

/// The size of a minibatch that suits the device.
struct BatchLimits {
  /// Enough to pay for fetching the weights; on the CPU, few enough to stay in the cache.
  int32 frames = 0;
  int64 bytes = 0;  ///< Of the values that are held at once.
};
BatchLimits GetBatchLimits();

}  // namespace nnetkit
