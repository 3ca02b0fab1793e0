// Rounds weights in groups of six, each with an integer scale.

#include "cudamatrix/cpu/grouped-weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "cudamatrix/cpu/low-precision-rows.h"

namespace nnetkit::cpu {
namespace {

/// What a group's codes of one sign may add up to before each of the six is rounded.
constexpr float kLargestSum = 125;
constexpr int32 kLargestScale = 63;

/// GCC's and Clang's vectors, each for the four weights of a word.
using Floats4 = float __attribute__((vector_size(16)));
using Ints4 = int32 __attribute__((vector_size(16)));
using Twelve = std::array<Floats4, kGroupedWords>;

/// Calls visit(span, weights) for each 12 weights in turn. Zeros fill the end of a span.
void ForEachTwelve(std::span<const int32> spans, const float *weights, const auto &visit) {
  for (size_t s = 0; s < spans.size(); weights += spans[s++]) {
    for (int32 i = 0; i < spans[s]; i += kGroupedValues) {
      Twelve some = {};
      if (spans[s] - i >= kGroupedValues) {
        std::memcpy(some.data(), weights + i, sizeof some);
      } else {
        std::memcpy(some.data(), weights + i, (spans[s] - i) * sizeof(float));
      }
      visit(s, some);
    }
  }
}

Floats4 Max(Floats4 a, Floats4 b) { return a > b ? a : b; }

/// For each weight of a word: the larger of its group's positive and negative sums.
Floats4 GroupSizes(const Twelve &w) {
  const auto sum = [&](float sign) {
    const Floats4 zero = {};
    const Floats4 some = Max(sign * w[0], zero) + Max(sign * w[1], zero) + Max(sign * w[2], zero);
    return some + Floats4{some[1], some[0], some[3], some[2]};
  };
  return Max(sum(1), sum(-1));
}

}  // namespace

float GroupWeightRow(std::span<const int32> spans, const float *weights, int32 *words,
                     std::span<float> code_sums) {
  // Each 12 weights add under 2^16 times a scale to a sum of 32 bits.
  const int32 most_scale =
      std::min(kLargestScale, (1 << 15) / DivideUp(std::ranges::max(spans), kGroupedValues));
  Floats4 largest = {};
  ForEachTwelve(spans, weights,
                [&](size_t, const Twelve &w) { largest = Max(largest, GroupSizes(w)); });
  const float row_scale =
      std::max(largest[0], largest[2]) / (kLargestSum * static_cast<float>(most_scale));
  const float gain = row_scale >= kLeastScale ? 1 / row_scale : 0;
  std::ranges::fill(code_sums, 0.0f);
  if (!std::isfinite(row_scale)) return NAN;

  int64 total = 0;
  size_t current = 0;
  ForEachTwelve(spans, weights, [&](size_t s, const Twelve &w) {
    Ints4 scales = __builtin_convertvector(GroupSizes(w) * (gain / kLargestSum), Ints4) + 1;
    scales = scales < most_scale ? scales : most_scale;
    const Floats4 gains = gain / __builtin_convertvector(scales, Floats4);
    Ints4 sums = {};
    for (const Floats4 word : w) {
      constexpr float kRounder = 0x1.8p23f;  // A sum with it has no bits for a fraction.
      const Ints4 codes = __builtin_convertvector(word * gains + kRounder - kRounder, Ints4);
      sums += codes;
      *words++ =
          (codes[0] & 0xff) | (codes[1] & 0xff) << 8 | (codes[2] & 0xff) << 16 | codes[3] << 24;
    }
    *words++ = scales[0] | scales[2] << 16;
    if (std::exchange(current, s) != s) total = 0;
    total += (sums[0] + sums[1]) * scales[0] + (sums[2] + sums[3]) * scales[2];
    code_sums[s] = static_cast<float>(total);
  });
  return row_scale;
}

}  // namespace nnetkit::cpu
