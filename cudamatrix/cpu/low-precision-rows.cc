// Vector code that quantizes rows to 8 or 16 bits, or rounds them to bfloat16.

#include "cudamatrix/cpu/low-precision-rows.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/low-precision-rows.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/dot-products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<int32> kSigned;
constexpr hn::ScalableTag<uint32> kBits;

/// The nearest bfloat16, and in a tie the even one, in the low bits.
HWY_INLINE hn::Vec<decltype(kBits)> Bf16Bits(Vec x) {
  const auto bits = hn::BitCast(kBits, hn::IfThenElse(hn::IsNaN(x), Splat(NAN), x));
  const auto odd = hn::ShiftRight<16>(bits) & hn::Set(kBits, 1);
  return hn::ShiftRight<16>(bits + odd + hn::Set(kBits, 0x7fff));
}

/// Writes the values, or with kRests what their rounding loses, from element `first` of `to` on.
template <bool kRests>
HWY_INLINE void PieceToBf16([[maybe_unused]] Dot dot, const float *from, int32 count, int64 first,
                            int32 *to) {
  int64 done = 0;
#if HWY_TARGET == HWY_AVX3
  for (; !kRests && dot != Dot::kPortableBf16 && from != nullptr && done + 2 * kLanes <= count;
       done += 2 * kLanes) {
    const Words both = PackBf16(Whole{done}.Load(from), Whole{done + kLanes}.Load(from));
    std::memcpy(reinterpret_cast<uint16_t *>(to) + first + done, &both, sizeof both);
  }
#endif
  ForVectors(done, count, [&](auto at) {
    Vec x = from == nullptr ? Splat(0) : at.Load(from);
    if (kRests) x -= hn::BitCast(Floats(), hn::ShiftLeft<16>(Bf16Bits(x)));
    StoreLow<uint16_t>(hn::BitCast(Floats(), Bf16Bits(x)), first + at.offset, to);
  });
}

/// For Dot::kAmxSplit it writes the row three times, and time number `rests_at` has the rests.
HWY_INLINE void RowToBf16(Dot dot, std::span<const int32> widths, const float *const *pieces,
                          int32 rests_at, int32 *words) {
  int32 count = 0;
  const int32 times = dot == Dot::kAmxSplit ? 3 : 1;
  for (int32 time = 0; time < times; ++time) {
    for (size_t i = 0; i < widths.size(); count += widths[i++]) {
      time == rests_at ? PieceToBf16<true>(dot, pieces[i], widths[i], count, words)
                       : PieceToBf16<false>(dot, pieces[i], widths[i], count, words);
    }
  }
  // Both factors are filled up with zeros, since one zero would not cancel a NaN.
  PieceToBf16<false>(dot, nullptr, 2 * NumWords(dot, count / times) - count, count, words);
}

/// The least and the greatest of 0 and some values. They are compared as integers, which does not
/// lose a NaN: the largest signed pattern is the greatest value, and the largest unsigned one is
/// the least, if it is negative.
class Range {
 public:
  HWY_INLINE Range() : signed_(hn::Zero(kSigned)), unsigned_(hn::Set(kBits, 1U << 31U)) {}

  HWY_INLINE void Add(Vec x) {
    signed_ = hn::Max(signed_, hn::BitCast(kSigned, x));
    unsigned_ = hn::Max(unsigned_, hn::BitCast(kBits, x));
  }

  HWY_INLINE float Least() const {
    return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kBits, unsigned_)));
  }
  HWY_INLINE float Greatest() const {
    return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kSigned, signed_)));
  }

 private:
  hn::Vec<decltype(kSigned)> signed_;
  hn::Vec<decltype(kBits)> unsigned_;
};

/// A value's code is  value * inverse_scale + zero_point,  rounded.
struct Quantizer {
  float inverse_scale = 0;
  float zero_point = 0;
};

/// Writes a row's evened-out values side by side, and sets the row's scale and offset.
HWY_INLINE Quantizer EvenOut(const RowsToConvert &rows, size_t r, float lowest_code,
                             float *values) {
  Range range;
  const float *factors = rows.factors, *shifts = rows.shifts;
  for (size_t i = 0; i < rows.widths.size(); ++i) {
    const float *const piece = rows.pieces[r * rows.widths.size() + i];
    const int32 width = rows.widths[i];
    const auto put = [&](Vec value, auto at) HWY_ATTR {
      range.Add(value);
      Whole{at.offset}.Store(value, values);
    };
    if (piece == nullptr) {
      ForVectors(0, width, [&](auto at) { put(at.Load(shifts), at); });
#if HWY_TARGET == HWY_AVX3
    } else if (rows.from_bf16) {
      ForVectors(0, width, [&](auto at) {
        put(hn::MulAdd(LoadBf16(piece, at), at.Load(factors), at.Load(shifts)), at);
      });
#endif
    } else {
      ForVectors(0, width, [&](auto at) {
        put(hn::MulAdd(at.Load(piece), at.Load(factors), at.Load(shifts)), at);
      });
    }
    factors += width, shifts += width, values += width;
  }
  // 254 intervals, and one to spare so that 0 can have a whole code.
  const float least = range.Least();
  const float scale = static_cast<float>((double{range.Greatest()} - least) * (1.0 / 254));
  const bool is_usual = scale >= kLeastScale && std::isfinite(scale);
  const float inverse_scale = is_usual ? 1 / scale : 0;
  const float zero_point = (is_usual ? std::ceil(-least * inverse_scale) : 0) + lowest_code;
  ConvertedRow &row = rows.out[r];
  row.scale = is_usual ? scale : std::isfinite(scale) ? 0 : NAN;
  row.offset = -zero_point * row.scale;
  return {inverse_scale, zero_point};
}

/// Stores the low byte of each code(at) for `width` values, and for up to four vectors more.
template <bool kUnsigned>
HWY_INLINE void StoreCodes(int64 width, int32 *words, const auto &code) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if constexpr (kUnsigned) {
    for (int64 i = 0; i < width; i += 4 * kLanes) {
      const Words bytes = PackBytes(code(Whole{i}), code(Whole{i + kLanes}),
                                    code(Whole{i + 2 * kLanes}), code(Whole{i + 3 * kLanes}));
      hn::StoreU(bytes, kSigned, words + i / 4);
    }
    return;
  }
#endif
  for (int64 i = 0; i < width; i += kLanes) StoreLow<uint8>(code(Whole{i}), i, words);
}

template <bool kUnsigned>
HWY_INLINE void QuantizeRows(const RowsToConvert &rows) {
  constexpr float kLowestCode = kUnsigned ? 0 : -128, kMiddleCode = kLowestCode + 128;
  const int32 width = std::reduce(rows.widths.begin(), rows.widths.end());
  const auto values_of = [&](size_t r) { return rows.scratch + r % 2 * ScratchForRow(width); };
  // Choosing a scale is a long chain of dependent instructions, which runs while the row before is
  // rounded.
  Quantizer next;
  for (size_t r = 0; r <= rows.out.size(); ++r) {
    const Vec inverse_scale = Splat(next.inverse_scale), zero = Splat(kRounder + next.zero_point);
    if (r < rows.out.size()) next = EvenOut(rows, r, kLowestCode, values_of(r));
    if (r == 0) continue;
    const float *const values = values_of(r - 1);
    const auto code = [&](Whole at)
                          HWY_ATTR { return hn::MulAdd(at.Load(values), inverse_scale, zero); };
    StoreCodes<kUnsigned>(width, rows.out[r - 1].words, code);
    if (rows.rests.empty()) continue;
    ConvertedRow &rest = rows.rests[r - 1];
    rest.scale = rows.out[r - 1].scale * (1.0f / 254);
    rest.offset = -kMiddleCode * rest.scale;
    StoreCodes<kUnsigned>(width, rest.words, [&](Whole at) HWY_ATTR {
      const Vec missed = hn::MulAdd(at.Load(values), inverse_scale, zero - code(at));
      return hn::MulAdd(missed, Splat(254), Splat(kRounder + kMiddleCode));
    });
  }
}

HWY_INLINE void QuantizeRowsToInt16(const RowsToConvert &rows) {
  const int32 width = std::reduce(rows.widths.begin(), rows.widths.end());
  for (size_t r = 0; r < rows.out.size(); ++r) {
    // In units of 8-bit codes, the squares neither overflow nor vanish.
    const Vec inverse_scale = Splat(EvenOut(rows, r, 0, rows.scratch).inverse_scale);
    const auto value = [&](auto at) HWY_ATTR { return at.Load(rows.scratch) * inverse_scale; };
    Vec squares = Splat(0);
    ForVectors(0, width, [&](auto at) { squares = hn::MulAdd(value(at), value(at), squares); });
    const float norm = std::sqrt(hn::GetLane(hn::SumOfLanes(Floats(), squares)));
    const float gain = kNormOfInt16 / std::max(1.0f, norm);
    ConvertedRow &row = rows.out[r];
    ForVectors(0, width, [&](auto at) {
      StoreLow<uint16_t>(hn::MulAdd(value(at), Splat(gain), Splat(kRounder)), at.offset, row.words);
    });
    row.scale /= gain;
    row.offset = 0;
  }
}

HWY_FLATTEN void ConvertRows(Dot dot, const RowsToConvert &rows) {
  if (IsInt16(dot)) return QuantizeRowsToInt16(rows);
  if (dot == Dot::kPortableInt8 || dot == Dot::kNeon) return QuantizeRows<false>(rows);
  if (IsInt8(dot)) return QuantizeRows<true>(rows);
  for (size_t r = 0; r < rows.out.size(); ++r)
    RowToBf16(dot, rows.widths, rows.pieces + r * rows.widths.size(), 2, rows.out[r].words);
}

HWY_FLATTEN void WeightsToBf16(Dot dot, const float *weights, int32 count, int32 *words) {
  RowToBf16(dot, {&count, 1}, &weights, 1, words);
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {

HWY_EXPORT(ConvertRows);
HWY_EXPORT(WeightsToBf16);

void ConvertRows(Dot dot, const RowsToConvert &rows) {
  HWY_DYNAMIC_DISPATCH(ConvertRows)(dot, rows);
}

void WeightsToBf16(Dot dot, const float *weights, int32 count, int32 *words) {
  HWY_DYNAMIC_DISPATCH(WeightsToBf16)(dot, weights, count, words);
}

}  // namespace nnetkit::cpu
#endif
