// Vector code that quantizes rows to 8 bits, or rounds them to bfloat16.

#include "cudamatrix/cpu/low-precision-rows.h"

#include <bit>
#include <cmath>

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

/// Stores the low bits of each lane, as element at.offset of `to` and those after it.
template <class Small>
HWY_INLINE void StoreLow(hn::Vec<decltype(kBits)> bits, int64 offset, void *to) {
  const hn::Rebind<Small, Floats> small;
  const auto low = hn::TruncateTo(small, bits);
  std::memcpy(static_cast<char *>(to) + offset * sizeof(Small), &low, kLanes * sizeof(Small));
}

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
    StoreLow<uint16_t>(Bf16Bits(x), first + at.offset, to);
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

/// Also sets the row's scale and offset.
HWY_INLINE Quantizer ChooseQuantizer(float lowest_code, std::span<const int32> widths,
                                     const float *const *pieces, ConvertedRow &row) {
  Range range;
  for (size_t i = 0; i < widths.size(); ++i) {
    const float *piece = pieces[i];
    if (piece != nullptr) ForVectors(0, widths[i], [&](auto at) { range.Add(at.Load(piece)); });
  }
  // 254 intervals, and one to spare so that 0 can have a whole code.
  const float least = range.Least();
  const float scale = static_cast<float>((double{range.Greatest()} - least) * (1.0 / 254));
  const bool is_usual = scale >= kLeastScale && std::isfinite(scale);
  const float inverse_scale = is_usual ? 1 / scale : 0;
  const float zero_point = (is_usual ? std::ceil(-least * inverse_scale) : 0) + lowest_code;
  row.scale = is_usual ? scale : std::isfinite(scale) ? 0 : NAN;
  row.offset = -zero_point * row.scale;
  return {inverse_scale, zero_point};
}

HWY_INLINE void RowToInt8(Quantizer quantizer, [[maybe_unused]] bool is_unsigned,
                          std::span<const int32> widths, const float *const *pieces, int32 *words) {
  const Vec inverse_scale = Splat(quantizer.inverse_scale),
            zero_point = Splat(kRounder + quantizer.zero_point);
  for (int64 i = 0, first = 0; i < std::ssize(widths); first += widths[i++]) {
    const float *const piece = pieces[i];
    const int64 width = widths[i];
    int64 done = 0;
#if HWY_TARGET == HWY_AVX3
    const auto code = [&](int64 v) HWY_ATTR {
      return hn::MulAdd(Whole{done + v * kLanes}.Load(piece), inverse_scale, zero_point);
    };
    for (; is_unsigned && piece != nullptr && done + 4 * kLanes <= width; done += 4 * kLanes) {
      const Words bytes = PackBytes(code(0), code(1), code(2), code(3));
      std::memcpy(reinterpret_cast<char *>(words) + first + done, &bytes, sizeof bytes);
    }
#endif
    ForVectors(done, width, [&](auto at) {
      const Vec x = piece == nullptr ? Splat(0) : at.Load(piece);
      StoreLow<uint8_t>(hn::BitCast(kBits, hn::MulAdd(x, inverse_scale, zero_point)),
                        first + at.offset, words);
    });
  }
}

HWY_FLATTEN void ConvertInputs(Dot dot, std::span<const int32> widths, const float *const *pieces,
                               std::span<ConvertedRow> rows) {
  const auto pieces_of = [&](size_t row) { return pieces + row * widths.size(); };
  if (!IsInt8(dot)) {
    for (size_t r = 0; r < rows.size(); ++r) RowToBf16(dot, widths, pieces_of(r), 2, rows[r].words);
    return;
  }
  const bool is_unsigned = dot != Dot::kPortableInt8 && dot != Dot::kNeon;
  // Choosing a scale is a long chain of dependent instructions, which runs while the row before is
  // converted.
  Quantizer quantizer;
  for (size_t r = 0; r <= rows.size(); ++r) {
    const Quantizer before = quantizer;
    if (r < rows.size())
      quantizer = ChooseQuantizer(is_unsigned ? 0 : -128, widths, pieces_of(r), rows[r]);
    if (r > 0) RowToInt8(before, is_unsigned, widths, pieces_of(r - 1), rows[r - 1].words);
  }
}

HWY_INLINE float LargestMagnitude(const float *values, int32 count) {
  Range range;
  ForVectors(0, count, [&](auto at) { range.Add(hn::Abs(at.Load(values))); });
  return range.Greatest();
}

HWY_FLATTEN float ConvertWeightRow(Dot dot, std::span<const int32> spans, const float *weights,
                                   int32 *words, std::span<float> code_sums) {
  int32 depth = 0;
  for (const int32 span : spans) depth += span;
  const float scale = IsInt8(dot) ? LargestMagnitude(weights, depth) / 127 : 1;
  if (!std::isfinite(scale)) return NAN;
  if (dot == Dot::kPairs) return GroupWeightRow(spans, weights, words, code_sums);
  const float inverse_scale = scale >= kLeastScale ? 1 / scale : 0;
  for (size_t s = 0; s < spans.size(); weights += spans[s], words += NumWords(dot, spans[s++])) {
    if (!IsInt8(dot)) {
      RowToBf16(dot, spans.subspan(s, 1), &weights, 1, words);
      continue;
    }
    std::fill(words + spans[s] / 4, words + NumWords(dot, spans[s]), 0);
    Vec sum = Splat(0);
    ForVectors(0, spans[s], [&](auto at) {
      const Vec code = hn::MulAdd(at.Load(weights), Splat(inverse_scale), Splat(kRounder));
      sum += code - Splat(kRounder);
      StoreLow<uint8_t>(hn::BitCast(kBits, code), at.offset, words);
    });
    code_sums[s] = hn::GetLane(hn::SumOfLanes(Floats(), sum));
  }
  return scale;
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {

HWY_EXPORT(ConvertInputs);
HWY_EXPORT(ConvertWeightRow);

void ConvertInputs(Dot dot, std::span<const int32> widths, const float *const *pieces,
                   std::span<ConvertedRow> rows) {
  HWY_DYNAMIC_DISPATCH(ConvertInputs)(dot, widths, pieces, rows);
}

float ConvertWeightRow(Dot dot, std::span<const int32> spans, const float *weights, int32 *words,
                       std::span<float> code_sums) {
  return HWY_DYNAMIC_DISPATCH(ConvertWeightRow)(dot, spans, weights, words, code_sums);
}

}  // namespace nnetkit::cpu
#endif
