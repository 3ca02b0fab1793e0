// In place of cudamatrix/cuda/kernels.cu: the emulator's kernels, queued on the stand-in's streams.

#include <cxxabi.h>

#include <cstdlib>

#include "cudamatrix/cuda/runtime.h"
#include "tests/cudamatrix/emulator.h"
#include "tests/stand-in/machine.h"

namespace nnetkit::cuda {
namespace {

std::string NameOf(const cu::Kernel &kernel) {
  const char *mangled = std::visit([](const auto &k) { return typeid(k).name(); }, kernel);
  const std::unique_ptr<char, void (*)(void *)> name(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return name.get() + std::string_view("nnetkit::cu::").size();
}

struct OwnQueue final : test::Queue {
  void Launch(std::function<void()> grid) override {
    auto &stream = *reinterpret_cast<stand_in::Stream *>(OwnStream());
    const stand_in::Call call("launch");
    Check(static_cast<cudaError_t>(call.Fault().value_or(0)), "launching a kernel");
    call->Note("launch", name);
    call->Launch(stream, std::move(grid));
  }

  void Multiply(const Gemm &gemm) override { cuda::Multiply(gemm); }

  std::string name;
};

}  // namespace

void Launch(const cu::Kernel &kernel) {
  OwnQueue queue;
  queue.name = NameOf(kernel);
  test::Emulate(kernel, queue);
}

cudaError_t ProbeKernels() {
  return static_cast<cudaError_t>(stand_in::Call("cudaFuncGetAttributes").Fault().value_or(0));
}

}  // namespace nnetkit::cuda
