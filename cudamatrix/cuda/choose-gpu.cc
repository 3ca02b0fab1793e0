// Finds a GPU that is free, and waits for one if asked.

#include "cudamatrix/cuda/choose-gpu.h"

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <thread>

#include "cudamatrix/cuda/lane.h"
#include "matrix/error.h"
#include "matrix/log.h"

namespace nnetkit::cuda {
namespace {

/// Makes the GPU current. Nothing if another process has it for itself, or has filled it.
std::optional<size_t> FreeBytes(int32 device) {
  size_t free = 0;
  size_t total = 0;
  cudaError_t status = cudaSetDevice(device);
  if (status == cudaSuccess) status = cudaMemGetInfo(&free, &total);
  if (status == cudaErrorDevicesUnavailable || status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return std::nullopt;
  }
  Check(status, "opening the GPU");
  return free;
}

/// False if it is busy or full.
bool TryToOpen(int32 device, bool may_reset) {
  if (!FreeBytes(device)) return false;
  try {
    Check(ProbeKernels(), "loading the kernels (see ./configure --cuda-arch)");
    Lane::Own(device);
    return true;
  } catch (const OutOfMemory &) {
    if (may_reset) cudaDeviceReset();
    return false;
  }
}

bool IsExclusive(int32 device) {
  int mode = cudaComputeModeDefault;
  Check(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, device), "cudaDeviceGetAttribute");
  return mode != cudaComputeModeDefault;
}

std::optional<int32> OpenFreeGpu(int32 wanted) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) {
    Fail("no GPU was found ({})",
         cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status));
  }
  if (wanted >= 0 || count == 1) {
    const int32 device = std::max(wanted, 0) % count;
    return TryToOpen(device, false) ? std::optional(device) : std::nullopt;
  }
  std::multimap<size_t, int32, std::greater<>> by_free_bytes;
  for (int32 device = 0; device < count; ++device) {
    // To look at an exclusive GPU is to hold it, which turns other jobs away. So it is kept.
    if (IsExclusive(device)) {
      if (TryToOpen(device, true)) return device;
    } else if (const std::optional<size_t> free = FreeBytes(device)) {
      cudaDeviceReset();  // Asking took memory on it.
      by_free_bytes.emplace(*free, device);
    }
  }
  for (const auto &[free, device] : by_free_bytes) {
    if (TryToOpen(device, true)) return device;
  }
  return std::nullopt;
}

}  // namespace

int32 ChooseGpu(const DeviceOptions &options) {
  for (bool first = true;; first = false) {
    if (const std::optional<int32> device = OpenFreeGpu(options.gpu_index)) return *device;
    if (options.use_gpu != "wait") {
      Fail("every GPU is busy or full; --use-gpu=wait would wait for one");
    }
    if (first) Log("waiting for a GPU to become free");
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

}  // namespace nnetkit::cuda
