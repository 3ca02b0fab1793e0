// The CUDA back end: its memory pools, and the dispatch of copies and kernels.

#include "cudamatrix/backend.h"

#include <atomic>
#include <mutex>

#include "cudamatrix/cuda/bf16.h"
#include "cudamatrix/cuda/choose-gpu.h"
#include "cudamatrix/cuda/lane.h"
#include "cudamatrix/memory-pool.h"
#include "matrix/error.h"

namespace nnetkit {
namespace cuda {
namespace {

/// Set once, when the GPU is opened.
std::atomic<int32> chosen_device = -1;

Lane &OwnLane() { return Lane::Own(chosen_device); }

class GpuMemorySource final : public MemorySource {
 public:
  std::string Name() const override { return "GPU"; }

  MemoryBlock Obtain(size_t bytes) override {
    OwnLane();
    cudaEvent_t fence = nullptr;
    void *data = nullptr;
    cudaError_t status = cudaEventCreateWithFlags(&fence, cudaEventDisableTiming);
    if (status == cudaSuccess) status = cudaMalloc(&data, bytes);
    if (status == cudaSuccess) return {.data = data, .bytes = bytes, .fence = fence};
    if (fence != nullptr) cudaEventDestroy(fence);
    if (status != cudaErrorMemoryAllocation) Check(status, "cudaMalloc");
    cudaGetLastError();
    return {};
  }

  // An error in Release or MarkFreed is sticky, so the next call that may throw reports it.

  void Release(const MemoryBlock &block) noexcept override {
    MakeCurrent(chosen_device);
    cudaEventSynchronize(Fence(block));
    cudaFree(block.data);
    cudaEventDestroy(Fence(block));
  }

  void MarkFreed(MemoryBlock &block) noexcept override {
    Lane *lane = Lane::OwnIfAny();
    block.queue = lane;
    if (lane == nullptr) return;
    MakeCurrent(chosen_device);
    cudaEventRecord(Fence(block), lane->Stream());
  }

  bool ReleaseStalls() const override { return true; }

  bool IsReady(const MemoryBlock &block) override {
    if (block.queue == &OwnLane()) return true;  // Its work runs in order.
    const cudaError_t status = cudaEventQuery(Fence(block));
    if (status == cudaErrorNotReady) cudaGetLastError();
    return status == cudaSuccess;
  }

  void Await(const MemoryBlock &block) override {
    Check(cudaStreamWaitEvent(OwnStream(), Fence(block)), "cudaStreamWaitEvent");
  }

 private:
  static cudaEvent_t Fence(const MemoryBlock &block) {
    return static_cast<cudaEvent_t>(block.fence);
  }
};

class PinnedMemorySource final : public MemorySource {
 public:
  std::string Name() const override { return "pinned"; }
  bool ReleaseStalls() const override { return true; }

  MemoryBlock Obtain(size_t bytes) override {
    OwnLane();
    void *data = nullptr;
    const cudaError_t status = cudaMallocHost(&data, bytes);
    if (status == cudaSuccess) return {data, bytes};
    if (status != cudaErrorMemoryAllocation) Check(status, "cudaMallocHost");
    cudaGetLastError();
    return {};
  }

  void Release(const MemoryBlock &block) noexcept override { cudaFreeHost(block.data); }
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
  void Copy(const Transfer &transfer) override { OwnLane().GetStaging().Copy(transfer); }
  void Run(const cu::Kernel &kernel) override { Launch(kernel); }

  /// A batch's output goes straight to pinned memory from a pool: fresh pages, and a second copy,
  /// would take longer than computing it.
  std::shared_ptr<const void> Fetch(CuConstView matrix) override {
    constexpr size_t kLeastPinned = size_t{1} << 20U, kMostPinned = size_t{2} << 30U;
    const size_t bytes = matrix.Size() * sizeof(BaseFloat);
    if (!matrix.IsContiguous() || bytes < kLeastPinned || bytes > kMostPinned) {
      return Backend::Fetch(matrix);
    }
    const std::shared_ptr<void> copy(pinned_pool_.Allocate(bytes),
                                     [this](void *data) { pinned_pool_.Free(data); });
    Check(cudaMemcpyAsync(copy.get(), matrix.data, bytes, cudaMemcpyDefault, OwnStream()),
          "cudaMemcpyAsync");
    Synchronize();
    return copy;
  }

  /// cuBLAS reads the weights as they are.
  std::unique_ptr<cu::PreparedWeights> PrepareWeights(CuConstView weights,
                                                      std::span<const int32> spans) override {
    if (ActiveDevice().precision == Precision::kBf16) return std::make_unique<Bf16Weights>(weights);
    return Backend::PrepareWeights(weights, spans);
  }

  void Synchronize() override { Check(cudaStreamSynchronize(OwnStream()), "waiting for the GPU"); }

 private:
  GpuMemorySource source_;
  MemoryPool pool_{source_};
  PinnedMemorySource pinned_source_;
  MemoryPool pinned_pool_{pinned_source_};
};

}  // namespace

void Check(cudaError_t status, const char *what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  if (status == cudaErrorMemoryAllocation)
    throw OutOfMemory(fmt::format("out of GPU memory in {}", what));
  Fail("{} failed: {}", what, cudaGetErrorString(status));
}

cudaError_t MakeCurrent(int32 device) {
  int current = -1;
  return cudaGetDevice(&current) == cudaSuccess && current == device ? cudaSuccess
                                                                     : cudaSetDevice(device);
}

cudaStream_t OwnStream() { return OwnLane().Stream(); }

void Multiply(const Gemm &gemm) { OwnLane().GetBlas().Multiply(gemm, ActiveDevice().precision); }

}  // namespace cuda

Backend &OpenGpuBackend(const DeviceOptions &options) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (cuda::chosen_device < 0) cuda::chosen_device = cuda::ChooseGpu(options);
  if (options.gpu_index >= 0 && options.gpu_index % cuda::NumGpus() != cuda::chosen_device) {
    Fail("GPU {} was asked for, but a process uses one GPU, and this one has opened GPU {}",
         options.gpu_index, cuda::chosen_device.load());
  }
  return cuda::GpuBackend::Get();
}

}  // namespace nnetkit
