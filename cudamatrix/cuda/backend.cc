#include "cudamatrix/backend.h"

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <thread>

#include "cudamatrix/cuda/blas.h"
#include "cudamatrix/cuda/runtime.h"
#include "cudamatrix/cuda/staging.h"
#include "cudamatrix/memory-pool.h"
#include "matrix/error.h"
#include "matrix/log.h"

namespace nnetkit {
namespace cuda {
namespace {

/// Set once, when the GPU is opened.
std::atomic<int32> chosen_device = -1;

/// CUDA keeps a current device for each thread.
cudaError_t UseChosenDevice() {
  int current = -1;
  return cudaGetDevice(&current) == cudaSuccess && current == chosen_device
             ? cudaSuccess
             : cudaSetDevice(chosen_device);
}

/// What a thread that uses the GPU keeps until it ends.
class ThreadState {
 public:
  static ThreadState &Own() {
    Check(UseChosenDevice(), "cudaSetDevice");
    thread_local ThreadState state;
    return state;
  }

  ThreadState() = default;
  ThreadState(const ThreadState &) = delete;
  ThreadState &operator=(const ThreadState &) = delete;
  /// A later thread may get this one's id, and with it the blocks that this one freed.
  ~ThreadState() { cudaStreamSynchronize(cudaStreamPerThread); }

  Staging &GetStaging() { return staging_ ? *staging_ : staging_.emplace(); }
  Blas &GetBlas() { return blas_ ? *blas_ : blas_.emplace(); }

 private:
  std::optional<Staging> staging_;
  std::optional<Blas> blas_;
};

class GpuMemorySource final : public MemorySource {
 public:
  std::string Name() const override { return "GPU"; }

  MemoryBlock Obtain(size_t bytes) override {
    Check(UseChosenDevice(), "cudaSetDevice");
    cudaEvent_t fence = nullptr;
    void *data = nullptr;
    cudaError_t status = cudaEventCreateWithFlags(&fence, cudaEventDisableTiming);
    if (status == cudaSuccess) status = cudaMalloc(&data, bytes);
    if (status == cudaSuccess) return {data, bytes, fence};
    if (fence != nullptr) cudaEventDestroy(fence);
    if (status != cudaErrorMemoryAllocation) Check(status, "cudaMalloc");
    cudaGetLastError();
    return {};
  }

  // An error in these is one that stays, so the next call that may throw reports it.

  void Release(const MemoryBlock &block) noexcept override {
    UseChosenDevice();
    cudaEventSynchronize(Fence(block));
    cudaFree(block.data);
    cudaEventDestroy(Fence(block));
  }

  void MarkFreed(const MemoryBlock &block) noexcept override {
    UseChosenDevice();
    cudaEventRecord(Fence(block), cudaStreamPerThread);
  }

  bool IsIdle(const MemoryBlock &block) override {
    const cudaError_t status = cudaEventQuery(Fence(block));
    if (status == cudaErrorNotReady) cudaGetLastError();
    return status == cudaSuccess;
  }

 private:
  static cudaEvent_t Fence(const MemoryBlock &block) {
    return static_cast<cudaEvent_t>(block.fence);
  }
};

const char *PrecisionName() {
  const Precision precision = ActiveDevice().precision;
  return precision == Precision::kFp32 ? "fp32" : precision == Precision::kTf32 ? "tf32" : "bf16";
}

class GpuBackend final : public Backend {
 public:
  static GpuBackend &Get() {
    static auto *const backend = new GpuBackend;
    return *backend;
  }

  bool IsHost() const override { return false; }

  std::string Describe() const override {
    cudaDeviceProp properties;
    Check(cudaGetDeviceProperties(&properties, chosen_device), "cudaGetDeviceProperties");
    return fmt::format("GPU {}, {} with {} GiB, products in {}", chosen_device.load(),
                       properties.name, properties.totalGlobalMem >> 30U, PrecisionName());
  }

  void *Allocate(size_t bytes) override { return pool_.Allocate(bytes); }
  void Free(void *data) noexcept override { pool_.Free(data); }
  void Copy(const Transfer &transfer) override { ThreadState::Own().GetStaging().Copy(transfer); }
  void Run(const cu::Kernel &kernel) override { Launch(kernel); }

  /// cuBLAS reads the weights as they are.
  void Synchronize() override { Check(cudaStreamSynchronize(OwnStream()), "waiting for the GPU"); }

 private:
  GpuMemorySource source_;
  MemoryPool pool_{source_};
};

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

/// Negative if all that may be used are busy.
int32 FindDevice(int32 wanted) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) {
    Fail("no GPU was found ({})",
         cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status));
  }
  int32 best = wanted >= 0 ? wanted % count : 0;
  size_t most = 0;
  for (int32 device = 0; wanted < 0 && count > 1 && device < count; ++device) {
    const std::optional<size_t> free = FreeBytes(device);
    if (!free) continue;
    cudaDeviceReset();  // Asking took memory on it, and in exclusive mode the GPU itself.
    if (*free > most) best = device;
    most = std::max(most, *free);
  }
  return FreeBytes(best) ? best : -1;
}

int32 AwaitDevice(const DeviceOptions &options) {
  for (bool first = true;; first = false) {
    if (const int32 device = FindDevice(options.gpu_index); device >= 0) return device;
    if (options.use_gpu != "wait") Fail("no GPU is free; --use-gpu=wait would wait for one");
    if (first) Log("waiting for a GPU to become free");
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

}  // namespace

void Check(cudaError_t status, const char *what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  if (status == cudaErrorMemoryAllocation)
    throw OutOfMemory(fmt::format("out of GPU memory in {}", what));
  Fail("{} failed: {}", what, cudaGetErrorString(status));
}

cudaStream_t OwnStream() {
  ThreadState::Own();
  return cudaStreamPerThread;
}

void Multiply(const Gemm &gemm) { ThreadState::Own().GetBlas().Multiply(gemm, PrecisionName()); }

}  // namespace cuda

Backend &OpenGpuBackend(const DeviceOptions &options) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (cuda::chosen_device < 0) {
    const int32 device = cuda::AwaitDevice(options);
    cuda::Check(cuda::ProbeKernels(), "loading the kernels (see ./configure --cuda-arch)");
    cuda::chosen_device = device;
  }
  return cuda::GpuBackend::Get();
}

}  // namespace nnetkit
