// The stand-in's CUDA runtime and driver: the functions that the back end calls. It has no
// cudaDeviceReset, so a back end that calls it does not link.

#include "cuda.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "cudamatrix/cuda/runtime.h"
#include "matrix/error.h"
#include "tests/stand-in/machine.h"

namespace nnetkit::stand_in {
namespace {

using Memory = Machine::Memory;

thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;
/// The GPUs that the process has opened. An exclusive one has a locked file, and any other -1.
auto &contexts = *new std::map<int, int>;
/// The GPUs whose contexts were retained through the driver, each mapped to its own number.
auto &retained = *new std::map<int, int>;
thread_local CUcontext pushed = nullptr;

/// Runs `body`, unless the call is one that should fail.
template <class Body>
cudaError_t Answer(std::string_view name, const Body &body) {
  const Call call(name);
  auto status = static_cast<cudaError_t>(call.Fault().value_or(0));
  if constexpr (std::is_void_v<decltype(body(call))>) {
    if (!call.Fault()) body(call);
  } else {
    if (!call.Fault()) status = body(call);
  }
  if (status != cudaSuccess) last_error = status;
  return status;
}

int NumGpus() { return std::stoi(Setting("GPUS", "1")); }

cudaError_t Open(int device) {
  if (device < 0 || device >= NumGpus()) return cudaErrorInvalidDevice;
  const std::string folder = Setting("EXCLUSIVE");
  int lock = -1;
  if (!folder.empty() && !contexts.contains(device)) {
    lock = open(fmt::format("{}/gpu-{}", folder, device).c_str(), O_CREAT | O_CLOEXEC, 0666);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0) {
      close(lock);
      return cudaErrorDevicesUnavailable;
    }
    usleep(50'000);  // Opening a real one takes longer still, which is what lets jobs race.
  }
  contexts.emplace(device, lock);
  current_device = device;
  return cudaSuccess;
}

void RequireContext() {
  Require(contexts.contains(current_device), "the thread's current GPU is not the chosen one");
}

Stream &Of(cudaStream_t stream) {
  RequireContext();
  return *reinterpret_cast<Stream *>(stream);
}

Event &Of(cudaEvent_t event) { return *reinterpret_cast<Event *>(event); }

cudaError_t Allocate(const Call &call, void **data, size_t bytes, Memory kind) {
  RequireContext();
  *data = call->Allocate(bytes, kind);
  return *data != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

void Copy(const Call &call, const Transfer &copy, cudaStream_t stream) {
  const auto kind = [&](const void *data, size_t stride) {
    return call->KindOf(data, (copy.rows - 1) * stride + copy.row_bytes);
  };
  const Memory from = kind(copy.from, copy.from_stride), to = kind(copy.to, copy.to_stride);
  Require(from != Memory::kOther && to != Memory::kOther,
          "a copy must lie within device or pinned memory");
  call->Note(from == to              ? "copy"
             : to == Memory::kDevice ? "upload"
                                     : "download",
             "", copy.rows * copy.row_bytes);
  if (from == Memory::kPinned)
    call->StopAtMark({static_cast<const float *>(copy.from), copy.row_bytes / sizeof(float)});
  // If nothing is computed, the host sees zeros, and not what it last uploaded from there.
  if (!call->Computes() && to == Memory::kPinned)
    std::memset(copy.to, 0, (copy.rows - 1) * copy.to_stride + copy.row_bytes);
  call->Launch(Of(stream), [copy] { CopyOnHost(copy); });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char *cudaGetErrorString(cudaError_t status) {
  thread_local std::string text;
  return (text = fmt::format("the stand-in's status {}", static_cast<int>(status))).c_str();
}

cudaError_t cudaGetDeviceCount(int *count) {
  return Answer(__func__, [&](const Call &) { *count = NumGpus(); });
}

cudaError_t cudaGetDevice(int *device) {
  return Answer(__func__, [&](const Call &) { *device = current_device; });
}

cudaError_t cudaSetDevice(int device) {
  return Answer(__func__, [&](const Call &) { return Open(device); });
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int /*device*/) {
  return Answer(__func__, [&](const Call &) {
    Require(attribute == cudaDevAttrComputeMode, "it knows only the compute mode");
    *value =
        Setting("EXCLUSIVE").empty() ? cudaComputeModeDefault : cudaComputeModeExclusiveProcess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int /*device*/) {
  return Answer(__func__, [&](const Call &call) {
    *properties = {.name = "a test double", .totalGlobalMem = call->Capacity()};
  });
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  return Answer(__func__, [&](const Call &call) {
    RequireContext();
    *total = call->Capacity();
    *free = call->FreeBytes();
  });
}

cudaError_t cudaMalloc(void **data, size_t bytes) {
  return Answer(__func__,
                [&](const Call &call) { return Allocate(call, data, bytes, Memory::kDevice); });
}

cudaError_t cudaMallocHost(void **data, size_t bytes) {
  return Answer(__func__,
                [&](const Call &call) { return Allocate(call, data, bytes, Memory::kPinned); });
}

cudaError_t cudaFree(void *data) {
  return Answer(__func__, [&](const Call &call) { call->Free(data, Memory::kDevice); });
}

cudaError_t cudaFreeHost(void *data) {
  return Answer(__func__, [&](const Call &call) { call->Free(data, Memory::kPinned); });
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return Answer(__func__, [&](const Call &call) {
    Copy(call, {.from = from, .to = to, .row_bytes = bytes}, stream);
  });
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind /*kind*/,
                              cudaStream_t stream) {
  return Answer(__func__, [&](const Call &call) {
    if (std::min(to_pitch, from_pitch) < width || std::max(to_pitch, from_pitch) > INT32_MAX) {
      return cudaErrorInvalidPitchValue;
    }
    Copy(call, {{}, from, to, width, height, from_pitch, to_pitch}, stream);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned /*flags*/) {
  return Answer(__func__, [&](const Call &call) {
    RequireContext();
    *stream = reinterpret_cast<cudaStream_t>(call->NewStream());
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) {
  return Answer(__func__, [](const Call &) {});
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Answer(__func__, [&](const Call &call) { call->Wait({&Of(stream), Of(stream).End()}); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return Answer(__func__, [&](const Call &) {
    Of(stream).pending.emplace_back([place = Of(event)] { Machine::RunUpTo(place); });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned /*flags*/) {
  return Answer(__func__, [&](const Call &) { *event = reinterpret_cast<cudaEvent_t>(new Event); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Answer(__func__, [&](const Call &) { delete &Of(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Answer(__func__, [&](const Call &) { Of(event) = {&Of(stream), Of(stream).End()}; });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Answer(__func__, [&](const Call &) {
    return Of(event).Reached() ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Answer(__func__, [&](const Call &call) { call->Wait(Of(event)); });
}

// The driver. A context is its GPU's entry in `retained`.

CUresult cuDeviceGet(CUdevice *device, int index) {
  *device = index;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  Call(__func__)->Note("retain");
  *context = reinterpret_cast<CUcontext>(&retained.emplace(device, device).first->second);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  Call(__func__)->Note("release");
  Require(retained.erase(device) == 1, "a context was released that was not retained");
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  pushed = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  *context = std::exchange(pushed, nullptr);
  return CUDA_SUCCESS;
}

/// The middle one of several GPUs has the most free memory.
CUresult cuMemGetInfo_v2(size_t *free, size_t *total) {
  const Call call(__func__);
  Require(pushed != nullptr, "the thread has no context");
  *total = call->Capacity();
  *free = call->FreeBytes() - std::abs(*reinterpret_cast<int *>(pushed) - NumGpus() / 2);
  return CUDA_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace nnetkit::stand_in
