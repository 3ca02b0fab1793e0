// Finds a GPU that is free, and waits for one if asked. No GPU is ever reset, since the program
// that hosts the library may have work of its own on any of them.

#include "cudamatrix/cuda/choose-gpu.h"

#include "cuda.h"

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <thread>

#include "cudamatrix/cuda/lane.h"
#include "cudamatrix/cuda/shared-library.h"
#include "matrix/error.h"
#include "matrix/log.h"

namespace nnetkit::cuda {
namespace {

/// The driver counts the users of a GPU's context. So unlike the runtime, it can give back a
/// context that was made only to ask a question, and leave one that the host program holds.
struct Driver : SharedLibrary {
  Driver() : SharedLibrary("the CUDA driver", {"libcuda.so.1"}) {}

  NNETKIT_IMPORT(cuDeviceGet);
  NNETKIT_IMPORT(cuDevicePrimaryCtxRetain);
  NNETKIT_IMPORT(cuDevicePrimaryCtxRelease_v2);
  NNETKIT_IMPORT(cuCtxPushCurrent_v2);
  NNETKIT_IMPORT(cuCtxPopCurrent_v2);
  NNETKIT_IMPORT(cuMemGetInfo_v2);
};

/// Leaves the GPU as it was. 0 if the driver cannot say; opening that GPU then gives the reason.
size_t FreeBytes(int32 index) {
  static const Driver driver;
  CUdevice device = 0;
  CUcontext context = nullptr;
  if (driver.cuDeviceGet(&device, index) != CUDA_SUCCESS ||
      driver.cuDevicePrimaryCtxRetain(&context, device) != CUDA_SUCCESS)
    return 0;
  size_t free = 0, total = 0;
  if (driver.cuCtxPushCurrent_v2(context) == CUDA_SUCCESS) {
    driver.cuMemGetInfo_v2(&free, &total);
    driver.cuCtxPopCurrent_v2(&context);
  }
  driver.cuDevicePrimaryCtxRelease_v2(device);
  return free;
}

/// False if another process has the GPU for itself, or has filled it.
bool TryToOpen(int32 device) {
  try {
    const cudaError_t status = cudaSetDevice(device);
    if (status == cudaErrorDevicesUnavailable) {
      cudaGetLastError();
      return false;
    }
    Check(status, "opening the GPU");
    Check(ProbeKernels(), "loading the kernels (see ./configure --cuda-arch)");
    Lane::Own(device);
    return true;
  } catch (const OutOfMemory &) {
    return false;
  }
}

bool IsExclusive(int32 device) {
  int mode = cudaComputeModeDefault;
  Check(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, device), "cudaDeviceGetAttribute");
  return mode != cudaComputeModeDefault;
}

std::optional<int32> OpenFreeGpu(int32 wanted) {
  const int32 count = NumGpus();
  if (wanted >= 0 || count == 1) {
    const int32 device = std::max(wanted, 0) % count;
    return TryToOpen(device) ? std::optional(device) : std::nullopt;
  }
  std::multimap<size_t, int32, std::greater<>> by_free_bytes;
  for (int32 device = 0; device < count; ++device) {
    // To look at an exclusive GPU is to hold it, which turns other jobs away. So it is kept.
    if (!IsExclusive(device)) {
      by_free_bytes.emplace(FreeBytes(device), device);
    } else if (TryToOpen(device)) {
      return device;
    }
  }
  for (const auto &[free, device] : by_free_bytes) {
    if (TryToOpen(device)) return device;
  }
  return std::nullopt;
}

}  // namespace

int32 NumGpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) {
    Fail("no GPU was found ({})",
         cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status));
  }
  return count;
}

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
