// The CPU back end: host memory, and the dispatch of kernels.

#include "cudamatrix/backend.h"

#include <cblas.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "cudamatrix/cpu/blocks.h"
#include "cudamatrix/cpu/dot-products.h"
#include "cudamatrix/cpu/kernels.h"
#include "cudamatrix/cpu/targets.h"
#include "cudamatrix/memory-pool.h"
#include "matrix/error.h"
#include "matrix/text.h"

// After targets.h.
#include <hwy/targets.h>

namespace nnetkit {
namespace cpu {
namespace {

/// Page faults would outweigh most kernels, so a block gets its pages all at once. Only the largest
/// take huge pages: in a virtual machine that hands free memory back to its host, the first touch
/// of those can cost five times as much.
class HostMemorySource final : public MemorySource {
 public:
  std::string Name() const override { return "host"; }

  MemoryBlock Obtain(size_t bytes) override {
    if (bytes < kSmallestMapped) return {std::aligned_alloc(64, bytes), bytes};
    const bool huge = bytes >= kSmallestHuge;
    void *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (huge ? 0 : MAP_POPULATE), -1, 0);
    if (data == MAP_FAILED) return {};
    if (huge) madvise(data, bytes, MADV_HUGEPAGE);
    return {data, bytes};
  }

  void Release(const MemoryBlock &block) noexcept override {
    if (block.bytes < kSmallestMapped) {
      std::free(block.data);
    } else {
      munmap(block.data, block.bytes);
    }
  }

 private:
  static constexpr size_t kSmallestMapped = size_t{256} << 10U;
  static constexpr size_t kSmallestHuge = size_t{32} << 20U;
};

template <cu::Portable K>
void RunCellByCell(const K &kernel) {
  constexpr int64 kScalarCost = 8;
  const int32 cols = kernel.Cols();
  Blocks(kernel.Rows(), kScalarCost * cols).Run([&](int64, int64 begin, int64 end) {
    const K local = kernel;  // Its stores cannot alias a copy, so the fields stay in registers.
    for (auto r = static_cast<int32>(begin); r < end; ++r) {
      for (int32 c = 0; c < cols; ++c) local(r, c);
    }
  });
}

/// A portable kernel may have a vector version too.
template <class K>
void RunAny(const K &kernel) {
  if constexpr (requires { cpu::Run(kernel); }) {
    cpu::Run(kernel);
  } else {
    RunCellByCell(kernel);
  }
}

/// NNETKIT_INSTRUCTIONS=avx2 makes a processor with AVX-512 run the kernels of one without.
void LimitInstructions() {
  const char *limit = std::getenv("NNETKIT_INSTRUCTIONS");
  if (limit == nullptr || *limit == 0) return;
  if (std::string_view(limit) != "avx2")
    Fail("NNETKIT_INSTRUCTIONS must be avx2 or empty, got {}", Quoted(limit));
  // Not DisableTargets, which Highway 1.0.3 forgets whenever it is asked for the supported ones.
  hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(HWY_AVX2 - 1));
}

class Cpu final : public Backend {
 public:
  Cpu() {
    LimitInstructions();
    // So that a fork's child does not inherit the pool in the middle of a change.
    static std::mutex *const mutex = &pool_.Mutex();
    pthread_atfork([] { mutex->lock(); }, [] { mutex->unlock(); }, [] { mutex->unlock(); });
  }

  bool IsHost() const override { return true; }

  std::string Describe() const override {
    const int64 target = hwy::SupportedAndGeneratedTargets().front();
    const Precision precision = ActiveDevice().precision;
    const std::string products =
        precision == Precision::kFp32
            ? ""
            : fmt::format(", {} products by {}", precision == Precision::kInt8 ? "int8" : "bf16",
                          NameOf(ChosenDot(precision)));
    return fmt::format("CPU with {}, {} thread{}, OpenBLAS kernel {}{}",
                       target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target), NumThreads(),
                       NumThreads() == 1 ? "" : "s", openblas_get_corename(), products);
  }

  void *Allocate(size_t bytes) override { return pool_.Allocate(bytes); }
  void Free(void *data) noexcept override { pool_.Free(data); }
  void ReleaseSpares() override { pool_.ReleaseSpares(); }
  void Copy(const Transfer &transfer) override { CopyOnHost(transfer); }

  void Run(const cu::Kernel &kernel) override {
    std::visit([](const auto &k) { RunAny(k); }, kernel);
  }

  std::unique_ptr<cu::PreparedWeights> PrepareWeights(CuConstView weights,
                                                      std::span<const int32> spans) override {
    return cpu::PrepareWeights(weights, spans);
  }

  void Synchronize() override {}

 private:
  HostMemorySource source_;
  MemoryPool pool_{source_};
};

}  // namespace
}  // namespace cpu

Backend &CpuBackend() {
  static auto *const backend = new cpu::Cpu;
  return *backend;
}

void CopyOnHost(const Transfer &transfer) {
  for (size_t r = 0; r < transfer.rows; ++r) {
    std::memcpy(static_cast<char *>(transfer.to) + r * transfer.to_stride,
                static_cast<const char *>(transfer.from) + r * transfer.from_stride,
                transfer.row_bytes);
  }
}

}  // namespace nnetkit
