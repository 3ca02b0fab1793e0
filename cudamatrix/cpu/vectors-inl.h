// The loops and functions that the kernels are written with. A kernel gives a loop a lambda, which
// gets a place `at` in the row and computes one vector there:
//
//   WriteRow(out, cols, store, [&](auto at) { return at.Load(a) * at.Load(b); });

// Highway includes this file once for each target.
#if defined(NNETKIT_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNETKIT_CPU_VECTORS_INL_H
#undef NNETKIT_CPU_VECTORS_INL_H
#else
#define NNETKIT_CPU_VECTORS_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "cudamatrix/cpu/blocks.h"
#include "cudamatrix/cu-view.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
inline constexpr int64 kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vec Splat(float value) { return hn::Set(Floats(), value); }

/// A full vector, `offset` elements into a row.
struct Whole {
  static constexpr int64 count = kLanes;
  int64 offset;

  HWY_INLINE Vec Load(const float *row) const { return hn::LoadU(Floats(), row + offset); }
  HWY_INLINE void Store(Vec v, float *row) const { hn::StoreU(v, Floats(), row + offset); }
  HWY_INLINE Vec Pad(Vec v, float /*filler*/) const { return v; }
};

/// The first `count` lanes of a vector; nothing beyond them is touched.
struct Part {
  int64 offset;
  int64 count;

  HWY_INLINE Vec Load(const float *row) const {
#if HWY_MEM_OPS_MIGHT_FAULT
    HWY_ALIGN float lanes[kLanes] = {};
    std::memcpy(lanes, row + offset, count * sizeof(float));
    return hn::Load(Floats(), lanes);
#else
    return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), row + offset);
#endif
  }

  HWY_INLINE void Store(Vec v, float *row) const {
#if HWY_MEM_OPS_MIGHT_FAULT
    HWY_ALIGN float lanes[kLanes];
    hn::Store(v, Floats(), lanes);
    std::memcpy(row + offset, lanes, count * sizeof(float));
#else
    hn::BlendedStore(v, hn::FirstN(Floats(), count), Floats(), row + offset);
#endif
  }

  /// Sets the other lanes.
  HWY_INLINE Vec Pad(Vec v, float filler) const {
    return hn::IfThenElse(hn::FirstN(Floats(), count), v, Splat(filler));
  }
};

/// Calls body(at) for each vector of [begin, end).
template <class Body>
HWY_INLINE void ForVectors(int64 begin, int64 end, const Body &body) {
  for (; begin + kLanes <= end; begin += kLanes) body(Whole{begin});
  if (kLanes > 1 && begin < end) body(Part{begin, end - begin});
}

enum class Store { kCached, kStreamed };

/// An ordinary store first reads its cache line. That is wasted on an output which is not read
/// anyway, and too large to be found in the cache later.
inline Store StoreFor(CuConstView out, bool is_read) {
  constexpr int64 kBeyondCache = (int64{32} << 20U) / sizeof(float);
  constexpr int32 kFewLines = 256;  // The lines at a row's ends are not streamed.
  const bool stream = !is_read && out.Size() >= kBeyondCache && out.cols >= kFewLines;
  return stream ? Store::kStreamed : Store::kCached;
}

/// Sets out[0, count) to value(at). Call it within ForRows, which flushes streamed stores.
template <class Value>
HWY_FLATTEN HWY_INLINE void WriteRow(float *out, int64 count, Store store, const Value value) {
  int64 i = 0;
  if (kLanes > 1 && store == Store::kStreamed && count >= kLanes) {
    i = -reinterpret_cast<uintptr_t>(out) / sizeof(float) % kLanes;
    if (const Part head{0, i}; i > 0) head.Store(value(head), out);
    for (; i + kLanes <= count; i += kLanes) hn::Stream(value(Whole{i}), Floats(), out + i);
  }
  ForVectors(i, count, [&](auto at) { at.Store(value(at), out); });
}

/// Calls body(r) for each r in [0, rows), in parallel. `cost` is as for Blocks.
template <class Body>
void ForRows(int64 rows, int64 cost, const Body &body) {
  Blocks(rows, cost).Run([&](int64, int64 begin, int64 end) {
    for (int64 r = begin; r < end; ++r) body(r);
    hwy::FlushStream();
  });
}

/// value + beta * out, which is not read if beta is 0.
template <class At>
HWY_INLINE Vec PlusScaled(Vec value, float beta, At at, const float *out) {
  return beta == 0 ? value : hn::MulAdd(Splat(beta), at.Load(out), value);
}

// These functions hold for all floats, to a few units in the last place, and pass NaN on.

/// The cost of an exponential, in elements moved.
inline constexpr int64 kExpCost = 4;

/// The larger of the two, or NaN if x is. x86 keeps the second operand if either is NaN.
HWY_INLINE Vec AtLeast(Vec x, Vec floor) {
  return HWY_ARCH_X86 && kLanes >= 8 ? hn::Max(floor, x) : hn::IfThenElse(x < floor, floor, x);
}

HWY_INLINE Vec AtMost(Vec x, Vec ceiling) {
  return HWY_ARCH_X86 && kLanes >= 8 ? hn::Min(ceiling, x)
                                     : hn::IfThenElse(x > ceiling, ceiling, x);
}

/// Adding this rounds a small float to an integer, which then stands in the low bits.
inline constexpr float kRounder = 0x1.8p23f;

/// x * 2^n, for a whole n of at most 250 in size.
HWY_INLINE Vec TimesPowerOfTwo(Vec x, Vec n) {
#if HWY_TARGET == HWY_AVX3
  return Vec{_mm512_maskz_scalef_ps(0xffff, x.raw, n.raw)};
#else
  const auto power = [](Vec biased) HWY_ATTR {
    return hn::BitCast(Floats(),
                       hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), biased)));
  };
  const Vec bias = Splat(kRounder + 127);
  const Vec half = hn::MulAdd(n, Splat(0.5f), bias);
  return x * power(half) * power(n - (half - bias) + bias);
#endif
}

/// e^x = 2^n * (1 + rest), where n is the whole number nearest to x / ln 2.
struct SplitExp {
  HWY_INLINE explicit SplitExp(Vec x)
      : n(hn::MulAdd(x, Splat(1.44269504f), Splat(kRounder)) - Splat(kRounder)) {
    // ln 2 in two parts, of which the first has so few bits that its product is exact.
    const Vec r = hn::MulAdd(n, Splat(2.12194440e-4f), hn::MulAdd(n, Splat(-0.693359375f), x));
    Vec series = hn::MulAdd(r, Splat(1.0f / 5040), Splat(1.0f / 720));
    series = hn::MulAdd(series, r, Splat(1.0f / 120));
    series = hn::MulAdd(series, r, Splat(1.0f / 24));
    series = hn::MulAdd(series, r, Splat(1.0f / 6));
    series = hn::MulAdd(series, r, Splat(0.5f));
    rest = hn::MulAdd(series, r * r, r);
  }

  Vec n, rest;
};

HWY_INLINE Vec ExpOf(Vec x) {
  const SplitExp e(AtMost(AtLeast(x, Splat(-105)), Splat(104)));
  return TimesPowerOfTwo(e.rest + Splat(1), e.n);
}

/// (e^2x - 1) / (e^2x + 1), with a numerator that stays accurate near 0.
HWY_INLINE Vec TanhOf(Vec x) {
  const SplitExp e(AtMost(AtLeast(x + x, Splat(-40)), Splat(40)));
  const Vec power = TimesPowerOfTwo(Splat(1), e.n);
  const Vec less_one = hn::MulAdd(power, e.rest, power - Splat(1));
  return less_one / (less_one + Splat(2));
}

HWY_INLINE Vec SigmoidOf(Vec x) { return Splat(1) / (Splat(1) + ExpOf(hn::Neg(x))); }

// Derivatives, in terms of the function's value.

HWY_INLINE Vec TanhSlope(Vec y) { return hn::NegMulAdd(y, y, Splat(1)); }
HWY_INLINE Vec SigmoidSlope(Vec y) { return y * (Splat(1) - y); }

}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
