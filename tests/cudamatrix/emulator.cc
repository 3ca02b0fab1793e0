#include "tests/cudamatrix/emulator.h"

#include <atomic>
#include <cstring>
#include <new>

#include "cudamatrix/cuda/pieces.h"
#include "cudamatrix/cuda/programs/all.h"

namespace nnetkit::test {
namespace {

constexpr int kNanByte = 0xff;

uint32 NextSeed() {
  static std::atomic<uint32> count = 0;
  return (++count * 0x9e3779b1U) >> 8U;
}

struct Block {
  uint32 index;

  uint32 Index() const { return index; }

  template <class Work>
  void Phase(const Work &work) const {
    const uint32 seed = NextSeed();
    const uint32 odd_step = seed >> 8U | 1U;
    for (uint32 i = 0; i < cuda::kBlockThreads; ++i)
      work((seed + i * odd_step) % cuda::kBlockThreads);
  }

  template <class Work>
  void LastPhase(const Work &work) const {
    Phase(work);
  }
};

void Require(bool condition, const char *what) {
  if (!condition) throw std::logic_error(what);
}

/// Hands each launch, with a copy of its program, to a Queue.
struct Device {
  template <class Program>
  void Launch(int64 blocks, const Program &program) {
    static_assert(sizeof(typename Program::Shared) <= size_t{48} << 10U);
    static_assert(std::is_trivially_copyable_v<Program> && sizeof(Program) <= 4096);
    Require(blocks >= 1 && blocks <= INT32_MAX, "a GPU would refuse this grid");
    queue.Launch([blocks, program] {
      const uint32 seed = NextSeed();
      typename Program::Shared shared;
      for (int64 i = 0; i < blocks; ++i) {
        std::memset(static_cast<void *>(&shared), kNanByte, sizeof shared);
        program(Block{static_cast<uint32>((seed + (seed % 2 == 0 ? i : blocks - i)) % blocks)},
                shared);
      }
    });
  }

  void Multiply(const cuda::Gemm &gemm) { queue.Multiply(gemm); }

  Queue &queue;
};

struct AtOnce final : Queue {
  void Launch(std::function<void()> grid) override { grid(); }

  void Multiply(const cuda::Gemm &g) override {
    Require(g.m > 0 && g.n > 0 && g.k > 0 && g.a.leading >= (g.a.transposed ? g.k : g.m) &&
                g.b.leading >= (g.b.transposed ? g.n : g.k) && g.c_leading >= g.m,
            "cuBLAS would refuse these sizes");
    const auto element = [](const cuda::Gemm::Operand &x, int64 row, int64 col) {
      const auto *data = static_cast<const float *>(x.data);
      return x.transposed ? data[col + row * x.leading] : data[row + col * x.leading];
    };
    for (int64 col = 0; col < g.n; ++col) {
      for (int64 row = 0; row < g.m; ++row) {
        float sum = 0;
        for (int64 i = 0; i < g.k; ++i) sum += element(g.a, row, i) * element(g.b, i, col);
        float &c = g.c[row + col * g.c_leading];
        c = g.alpha * sum + (g.beta == 0 ? 0 : g.beta * c);
      }
    }
  }
};

class Emulator final : public Backend {
 public:
  bool IsHost() const override { return false; }
  std::string Describe() const override { return "the CUDA kernels, emulated on the host"; }

  void *Allocate(size_t bytes) override {
    return std::memset(operator new(bytes, kAlignment), kNanByte, bytes);
  }
  void Free(void *data) noexcept override { operator delete(data, kAlignment); }

  /// In small pieces, so that small matrices are cut too.
  void Copy(const Transfer &transfer) override { cuda::ForPieces(transfer, 1000, CopyOnHost); }

  void Run(const cu::Kernel &kernel) override {
    AtOnce queue;
    Emulate(kernel, queue);
  }

  void Synchronize() override {}

 private:
  static constexpr std::align_val_t kAlignment{256};
};

}  // namespace

void Emulate(const cu::Kernel &kernel, Queue &queue) {
  Device device{queue};
  cuda::RunKernel(device, kernel);
}

Backend &EmulatorBackend() {
  static auto *const backend = new Emulator;
  return *backend;
}

}  // namespace nnetkit::test
