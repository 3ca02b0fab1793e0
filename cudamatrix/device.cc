// Turns DeviceOptions into a back end and a precision, and keeps the process's default.

#include "cudamatrix/device.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>

#include "cudamatrix/backend.h"
#include "cudamatrix/cpu/dot-products.h"
#include "matrix/error.h"
#include "matrix/log.h"

namespace nnetkit {
namespace {

std::atomic<Backend *> default_backend = nullptr;  // Null for the CPU.
std::atomic<Precision> default_precision = Precision::kFp32;

Precision ParsePrecision(const std::string &name) {
  if (name.empty()) return ActiveDevice().precision;
  if (name == "fp32") return Precision::kFp32;
  if (name == "tf32") return Precision::kTf32;
  if (name == "bf16") return Precision::kBf16;
  if (name == "int8") return Precision::kInt8;
  Fail("--precision must be fp32, tf32, bf16 or int8, got \"{}\"", name);
}

/// Falls back to float32, and says so once for each precision.
Precision PrecisionOnCpu(Precision wanted) {
  if (wanted == Precision::kFp32) return wanted;
  if (wanted != Precision::kTf32 && cpu::IsWorthUsing(wanted)) return wanted;
  static std::atomic<uint32> warned = 0;
  const uint32 bit = 1U << static_cast<uint32>(wanted);
  if ((warned.fetch_or(bit) & bit) != 0) return Precision::kFp32;
  if (wanted == Precision::kTf32) {
    Warn("--precision=tf32 has no effect on the CPU");
  } else {
    Warn("--precision={} has no effect on this CPU, where it would be slower; using fp32",
         wanted == Precision::kBf16 ? "bf16" : "int8");
  }
  return Precision::kFp32;
}

Backend &ChooseBackend(const DeviceOptions &options) {
  const std::string &use = options.use_gpu;
  if (use.empty()) return ActiveBackend();
  if (use == "no") return CpuBackend();
  if (use != "yes" && use != "optional" && use != "wait") {
    Fail("--use-gpu must be yes, no, optional or wait, got \"{}\"", use);
  }
  try {
    return OpenGpuBackend(options);
  } catch (const Error &error) {
    if (use != "optional") Fail("--use-gpu={}: {}", use, error.what());
    Log("using the CPU: {}", error.what());
    return CpuBackend();
  }
}

}  // namespace

Device OpenDevice(const DeviceOptions &options) {
  if (options.num_threads < 0) {
    Fail("--num-threads must not be negative, got {}", options.num_threads);
  }
  Device device = {.precision = ParsePrecision(options.precision),
                   .num_threads = options.num_threads};
  device.backend = &ChooseBackend(options);
  if (!device.backend->IsHost() && device.precision == Precision::kInt8)
    Fail(
        "--precision=int8 is for the CPU; on the GPU use fp32, tf32 or bf16, or give --use-gpu=no");
  if (device.backend->IsHost()) device.precision = PrecisionOnCpu(device.precision);
  return device;
}

Device ActiveDevice() {
  if (const void *own = ThreadScope::Current().device) return *static_cast<const Device *>(own);
  Backend *backend = default_backend;
  return {backend != nullptr ? backend : &CpuBackend(), default_precision};
}

Backend &ActiveBackend() { return *ActiveDevice().backend; }

void SetActiveBackend(Backend &backend) { default_backend = &backend; }

void SelectDevice(const DeviceOptions &options) {
  const Device device = OpenDevice(options);
  SetNumThreads(device.num_threads);
  default_backend = device.backend;
  default_precision = device.precision;
}

bool UsingGpu() { return !ActiveBackend().IsHost(); }

std::string DescribeDevice() { return ActiveBackend().Describe(); }

void Synchronize() { ActiveBackend().Synchronize(); }

void ReleaseSpareMemory() {
  ActiveBackend().ReleaseSpares();
  malloc_trim(0);
}

ConstMatrixView ShareWithHost(CuConstView rows, std::shared_ptr<const void> &owner) {
  if (!UsingGpu() || rows.Empty()) return {rows.data, rows.rows, rows.cols, rows.stride};
  owner = ActiveBackend().Fetch(rows);
  return {static_cast<const BaseFloat *>(owner.get()), rows.rows, rows.cols, rows.cols};
}

int32 ConcurrentBatches() {
  constexpr int32 kGpuWorkers = 3;  // Enough to read, compute and write at once.
  return UsingGpu() ? std::min(NumThreads(), kGpuWorkers) : NumThreads();
}

BatchLimits GetBatchLimits() {
  return UsingGpu() ? BatchLimits{49'152, int64{2} << 30} : BatchLimits{1536, int64{64} << 20};
}

}  // namespace nnetkit
