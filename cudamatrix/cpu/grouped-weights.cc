// Rounds weights in groups of six, each with an integer scale.

#include "cudamatrix/cpu/grouped-weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "cudamatrix/quantize.h"

namespace nnetkit::cpu {
namespace {

constexpr float kLargestSum = 127;
/// Rounding adds at most 3 to a sum of six, so the last scales that are tried always fit.
constexpr int32 kScalesTried = 12;

/// GCC's and Clang's vectors, each for the four weights of a word.
using Floats4 = float __attribute__((vector_size(16)));
using Ints4 = int32 __attribute__((vector_size(16)));
using Twelve = std::array<Floats4, kGroupedWords>;

Floats4 Max(Floats4 a, Floats4 b) { return a > b ? a : b; }

/// For each weight of a word, the sum over its group.
Floats4 GroupSums(Floats4 a, Floats4 b, Floats4 c) {
  const Floats4 some = a + b + c;
  return some + Floats4{some[1], some[0], some[3], some[2]};
}

/// For each weight of a word: the larger of its group's positive and negative sums.
[[gnu::always_inline]] inline Floats4 GroupSizes(const Twelve &w) {
  const Floats4 zero = {};
  const Floats4 positive = GroupSums(Max(w[0], zero), Max(w[1], zero), Max(w[2], zero));
  return Max(positive, positive - GroupSums(w[0], w[1], w[2]));
}

Twelve Codes(const Twelve &w, Floats4 scales) {
  constexpr float kRounder = 0x1.8p23f;  // A sum with it has no bits for a fraction.
  const Floats4 inverse = 1 / scales;
  return {w[0] * inverse + kRounder - kRounder, w[1] * inverse + kRounder - kRounder,
          w[2] * inverse + kRounder - kRounder};
}

Floats4 BestScales(const Twelve &w) {
  const Ints4 least = __builtin_convertvector(GroupSizes(w) * (1 / kLargestSum), Ints4) + 1;
  Floats4 scales = __builtin_convertvector(least, Floats4), best = scales;
  Floats4 least_error = Floats4{} + INFINITY;
  for (int32 i = 0; i < kScalesTried; ++i, scales += 1) {
    const Twelve codes = Codes(w, scales);
    const Floats4 a = w[0] - codes[0] * scales, b = w[1] - codes[1] * scales,
                  c = w[2] - codes[2] * scales;
    const Floats4 error = GroupSums(a * a, b * b, c * c);
    const Ints4 is_better = (error < least_error) & (GroupSizes(codes) <= kLargestSum);
    least_error = is_better ? error : least_error;
    best = is_better ? scales : best;
  }
  return best;
}

}  // namespace

float GroupingFactor(int32 longest_span) {
  return std::min(24.0f, 56'000 / static_cast<float>(longest_span));
}

void GroupWeights(std::span<float> weights, int32 tap_dim, float *errors, int32 *words) {
  for (int32 first = 0; first < std::ssize(weights); first += kGroupedValues) {
    const int32 count = std::min<int32>(kGroupedValues, static_cast<int32>(weights.size()) - first);
    float wanted[kGroupedValues] = {};
    for (int32 i = 0; i < count; ++i)
      wanted[i] =
          weights[first + i] + (tap_dim > 0 ? kErrorFeedback * errors[first + i - tap_dim] : 0);
    Twelve w;
    std::memcpy(w.data(), wanted, sizeof w);
    const Floats4 scales = BestScales(w);
    w = Codes(w, scales);
    for (Floats4 &word : w) {
      const Ints4 codes = __builtin_convertvector(word, Ints4);
      *words++ =
          (codes[0] & 0xff) | (codes[1] & 0xff) << 8 | (codes[2] & 0xff) << 16 | codes[3] << 24;
      word *= scales;
    }
    *words++ = static_cast<int32>(scales[0]) | static_cast<int32>(scales[2]) << 16;
    std::memcpy(&weights[first], w.data(), count * sizeof(float));
    for (int32 i = 0; i < count; ++i) errors[first + i] = wanted[i] - weights[first + i];
  }
}

}  // namespace nnetkit::cpu
