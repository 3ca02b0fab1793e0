// Asks the processor which dot-product instructions it has, and chooses one.

#include "cudamatrix/cpu/dot-products.h"

#include <fmt/ranges.h>

#include <cstdlib>

#include "cudamatrix/cpu/product-tiles.h"
#include "matrix/error.h"
#include "matrix/text.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace nnetkit::cpu {
namespace {

constexpr std::string_view kNames[] = {"portable",  "vpmaddubsw", "vnni", "sdot",
                                       "amx",       "vpmaddwd",   "vnni", "portable",
                                       "vdpbf16ps", "amx",        "amx"};

std::string_view AskedFor() {
  const char *name = std::getenv("NNETKIT_DOT_PRODUCT");
  return name == nullptr ? "" : name;
}

#ifdef __x86_64__
bool HasAvxVnni() {
  uint32 a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & 0x10U) != 0;
}

/// Linux lets a process use AMX once it has asked, since the registers enlarge its signal frames.
bool AskForAmx() {
  constexpr uint32 kBf16AndInt8 = 1U << 22U | 1U << 25U;
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  uint32 a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (d & kBf16AndInt8) == kBf16AndInt8 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

}  // namespace

std::string_view NameOf(Dot dot) { return kNames[static_cast<int32>(dot)]; }

std::vector<Dot> OfferedDots(Precision precision) {
  const bool is_int8 = precision == Precision::kInt8;
  [[maybe_unused]] const int32 lanes = GetTileShape().lanes;
  std::vector<Dot> dots;
#ifdef __x86_64__
  static const bool has_avx_vnni = HasAvxVnni(), has_amx = AskForAmx();
  if (lanes == 16 && has_amx) dots.push_back(is_int8 ? Dot::kAmxInt8 : Dot::kAmxBf16);
  if (!is_int8 && lanes == 16 && __builtin_cpu_supports("avx512bf16")) dots.push_back(Dot::kBf16);
  if (is_int8 && (lanes == 16 ? __builtin_cpu_supports("avx512vnni") : lanes == 8 && has_avx_vnni))
    dots.push_back(Dot::kVnni);
  if (is_int8 && lanes >= 8) dots.push_back(Dot::kPairs);
#elif defined(__aarch64__)
  if (is_int8 && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) dots.push_back(Dot::kNeon);
#endif
  dots.push_back(is_int8 ? Dot::kPortableInt8 : Dot::kPortableBf16);
  return dots;
}

Dot ChosenDot(Precision precision) {
  std::vector<std::string_view> names;
  for (const Dot dot : OfferedDots(precision)) {
    if (AskedFor().empty() || AskedFor() == NameOf(dot)) return dot;
    names.push_back(NameOf(dot));
  }
  Fail("NNETKIT_DOT_PRODUCT is {}, but for this precision the processor offers {}",
       Quoted(AskedFor()), fmt::join(names, ", "));
}

std::optional<Dot> FinerDot(Dot dot) {
  if (IsAmx(dot)) return Dot::kAmxSplit;
  if (dot == Dot::kVnni) return Dot::kVnniInt16;
  if (dot == Dot::kPairs) return Dot::kInt16;
  return std::nullopt;
}

bool IsWorthUsing(Precision precision) {
  const Dot dot = ChosenDot(precision);
  if (!AskedFor().empty()) return true;
#ifdef __x86_64__
  // Intel's vdpbf16ps does no more products in a cycle than its float32 instructions.
  if (dot == Dot::kBf16) return __builtin_cpu_is("amd");
  // Without vectors, four products of bytes cost as much as four of floats, and take less memory.
  if (dot == Dot::kPortableInt8) return true;
#endif
  return dot != Dot::kPortableInt8 && dot != Dot::kPortableBf16;
}

}  // namespace nnetkit::cpu
