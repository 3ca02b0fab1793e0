#include "cudamatrix/cpu/narrow-rows.h"

#include <bit>
#include <cmath>

#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/narrow-rows.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<int32> kSigned;
constexpr hn::ScalableTag<uint32> kBits;

/// Stores the low bits of each lane, as element at.offset of `to` and those after it.
template <class Narrow>
HWY_INLINE void StoreLow(hn::Vec<decltype(kBits)> bits, int64 offset, void *to) {
  const hn::Rebind<Narrow, Floats> narrow;
  const auto low = hn::TruncateTo(narrow, bits);
  std::memcpy(static_cast<char *>(to) + offset * sizeof(Narrow), &low, kLanes * sizeof(Narrow));
}

/// To the nearest, and in a tie to the even one.
HWY_INLINE void ToBf16(const float *from, int32 count, int64 first, int32 *to) {
  ForVectors(0, count, [&](auto at) {
    const Vec x = from == nullptr ? Splat(0) : at.Load(from);
    const auto bits = hn::BitCast(kBits, hn::IfThenElse(hn::IsNaN(x), Splat(NAN), x));
    const auto odd = hn::ShiftRight<16>(bits) & hn::Set(kBits, 1);
    StoreLow<uint16_t>(hn::ShiftRight<16>(bits + odd + hn::Set(kBits, 0x7fff)), first + at.offset,
                       to);
  });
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

HWY_INLINE void InputToInt8(float lowest_code, std::span<const int32> widths,
                            const float *const *pieces, NarrowRow &row) {
  Range range;
  for (size_t i = 0; i < widths.size(); ++i) {
    const float *piece = pieces[i];
    if (piece != nullptr) ForVectors(0, widths[i], [&](auto at) { range.Add(at.Load(piece)); });
  }
  // 254 steps, and one to spare so that 0 can have a whole code.
  const float least = range.Least();
  const float step = static_cast<float>((double{range.Greatest()} - least) * (1.0 / 254));
  const bool is_usual = step >= kLeastStep && std::isfinite(step);
  const float gain = is_usual ? 1 / step : 0;
  const float zero = (is_usual ? std::ceil(-least * gain) : 0) + lowest_code;
  row.step = is_usual ? step : std::isfinite(step) ? 0 : NAN;
  row.offset = -zero * row.step;
  int32 *const words = row.words;
  for (int64 i = 0, first = 0; i < std::ssize(widths); first += widths[i++]) {
    const float *piece = pieces[i];
    ForVectors(0, widths[i], [&](auto at) {
      const Vec x = piece == nullptr ? Splat(0) : at.Load(piece);
      const Vec code = hn::MulAdd(x, Splat(gain), Splat(kRounder + zero));
      StoreLow<uint8_t>(hn::BitCast(kBits, code), first + at.offset, words);
    });
  }
}

HWY_FLATTEN void NarrowInputs(Dot dot, std::span<const int32> widths, const float *const *pieces,
                              std::span<NarrowRow> rows) {
  const float lowest_code = dot == Dot::kPairs || dot == Dot::kVnni ? 0 : -128;
  for (NarrowRow &row : rows) {
    if (IsInt8(dot)) InputToInt8(lowest_code, widths, pieces, row);
    int64 count = 0;
    for (size_t i = 0; !IsInt8(dot) && i < widths.size(); count += widths[i++])
      ToBf16(pieces[i], widths[i], count, row.words);
    if (count % 2 == 1) row.words[count / 2] &= 0xffff;
    pieces += widths.size();
  }
}

HWY_INLINE float LargestMagnitude(const float *values, int32 count) {
  Range range;
  ForVectors(0, count, [&](auto at) { range.Add(hn::Abs(at.Load(values))); });
  return range.Greatest();
}

HWY_FLATTEN float NarrowWeightRow(Dot dot, std::span<const int32> spans, const float *weights,
                                  int32 *words, std::span<float> code_sums) {
  int32 depth = 0;
  for (const int32 span : spans) depth += span;
  const float step = IsInt8(dot) ? LargestMagnitude(weights, depth) / 127 : 1;
  if (!std::isfinite(step)) return NAN;
  if (dot == Dot::kPairs) return GroupWeightRow(spans, weights, words, code_sums);
  const float gain = step >= kLeastStep ? 1 / step : 0;
  for (size_t s = 0; s < spans.size(); weights += spans[s], words += NumWords(dot, spans[s++])) {
    words[NumWords(dot, spans[s]) - 1] = 0;
    if (!IsInt8(dot)) {
      ToBf16(weights, spans[s], 0, words);
      continue;
    }
    Vec sum = Splat(0);
    ForVectors(0, spans[s], [&](auto at) {
      const Vec code = hn::MulAdd(at.Load(weights), Splat(gain), Splat(kRounder));
      sum += code - Splat(kRounder);
      StoreLow<uint8_t>(hn::BitCast(kBits, code), at.offset, words);
    });
    code_sums[s] = hn::GetLane(hn::SumOfLanes(Floats(), sum));
  }
  return step;
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {

HWY_EXPORT(NarrowInputs);
HWY_EXPORT(NarrowWeightRow);

void NarrowInputs(Dot dot, std::span<const int32> widths, const float *const *pieces,
                  std::span<NarrowRow> rows) {
  HWY_DYNAMIC_DISPATCH(NarrowInputs)(dot, widths, pieces, rows);
}

float NarrowWeightRow(Dot dot, std::span<const int32> spans, const float *weights, int32 *words,
                      std::span<float> code_sums) {
  return HWY_DYNAMIC_DISPATCH(NarrowWeightRow)(dot, spans, weights, words, code_sums);
}

}  // namespace nnetkit::cpu
#endif
