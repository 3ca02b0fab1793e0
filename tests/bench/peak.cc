// The most that one core can multiply and add: the yardstick of the products.

#include <fmt/format.h>

#include "cudamatrix/cpu/amx.h"
#include "cudamatrix/cpu/targets.h"
#include "cudamatrix/device.h"
#include "tests/bench/bench.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/peak.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/dot-products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

/// Runs enough independent chains to fill the units, all in registers. Returns the operations done.
double MultiplyAndAdd(float *result) {
  constexpr int32 kChains = 12;
  constexpr int64 kSteps = 1 << 20;
  const Vec half = Splat(0.5f);
  Vec chains[kChains];
  HWY_UNROLL(12)
  for (int32 i = 0; i < kChains; ++i) chains[i] = Splat(*result + static_cast<float>(i));
  for (int64 step = 0; step < kSteps; ++step) {
    HWY_UNROLL(12)
    for (int32 i = 0; i < kChains; ++i) chains[i] = hn::MulAdd(chains[i], half, half);
  }
  HWY_UNROLL(12)
  for (int32 i = 1; i < kChains; ++i) chains[0] += chains[i];
  *result = hn::GetLane(chains[0]);
  return 2.0 * kSteps * kChains * kLanes;
}

/// The same, with the instruction that a narrow precision uses.
template <Dot kDot>
double AddDots(float *result) {
  constexpr int32 kChains = 12;
  constexpr int64 kSteps = kGroupedWords << 18;
  const Words x = hn::BitCast(Ints(), Splat(*result));
  Words chains[kChains / 2][2];  // The sums of a tile.
  const auto chain = [&](int32 i) -> Words & { return chains[i / 2][i % 2]; };
  HWY_UNROLL(12)
  for (int32 i = 0; i < kChains; ++i) chain(i) = hn::Set(Ints(), i);
  if constexpr (kDot == Dot::kPairs) {
    HWY_ALIGN static const float panel[kLanes * 2 * (kGroupedWords + 1)] = {};
    const int32 words[kGroupedWords] = {};
    const int32 *const rows[] = {words, words, words, words, words, words};
    for (int64 step = 0; step < kSteps; step += kGroupedWords) AddGroups(chains, rows, 0, panel);
  } else {
    for (int64 step = 0; step < kSteps; ++step) {
      HWY_UNROLL(12)
      for (int32 i = 0; i < kChains; ++i) chain(i) = AddDot<kDot>(chain(i), x, x);
    }
  }
  HWY_UNROLL(12)
  for (int32 i = 1; i < kChains; ++i) chain(0) += chain(i);
  *result = static_cast<float>(hn::GetLane(chain(0)) & 1);
  return 2.0 * kSteps * kChains * kLanes * (IsInt8(kDot) ? 4 : 2);
}

#if HWY_TARGET == HWY_AVX3
template <Dot kDot>
double AddOnAmx() {
  constexpr int64 kSteps = 1 << 18;
  const AmxRegisters registers;
  for (int64 step = 0; step < kSteps; step += 4) {
    AmxRegisters::AddProduct<kDot, 0, 4, 6>();
    AmxRegisters::AddProduct<kDot, 1, 4, 7>();
    AmxRegisters::AddProduct<kDot, 2, 5, 6>();
    AmxRegisters::AddProduct<kDot, 3, 5, 7>();
  }
  return 2.0 * kSteps * kAmxSide * kAmxSide * kAmxSide * (IsInt8(kDot) ? 4 : 2);
}
#endif

double RunAtPeak(Precision precision, float *result) {
  if (precision == Precision::kFp32) return MultiplyAndAdd(result);
#if HWY_TARGET == HWY_AVX3
  if (ChosenDot(precision) == Dot::kAmxInt8) return AddOnAmx<Dot::kAmxInt8>();
  if (ChosenDot(precision) == Dot::kAmxBf16) return AddOnAmx<Dot::kAmxBf16>();
#endif
  double (*run)(float *) = nullptr;
  WithDot(ChosenDot(precision), [&]<Dot kDot>() { run = AddDots<kDot>; });
  return run(result);
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {

HWY_EXPORT(RunAtPeak);

double PeakOperationsPerSecond() {
  float result = 0;
  double operations = 0;
  const double seconds = bench::Seconds(
      [&] { operations = HWY_DYNAMIC_DISPATCH(RunAtPeak)(ActiveDevice().precision, &result); });
  return operations / seconds;
}

}  // namespace nnetkit::cpu

void nnetkit::bench::Peak() {
  if (UsingGpu()) return;
  Table("peak").Row("multiply-adds of one core", [] {
    return fmt::format("{:9.1f} GFLOP/s", cpu::PeakOperationsPerSecond() / 1e9);
  });
}
#endif
