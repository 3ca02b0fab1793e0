#pragma once

// The weights of Dot::kPairs. vpmaddubsw adds two products into 16 bits, and to widen such sums
// costs twice as much as to make them. So three words' sums are added in 16 bits first, and then
// widened by vpmaddwd, which multiplies each by an integer scale at no cost:
//
//   words 0 to 2:  a a b b   a a b b   a a b b      word 3:  scale of a, scale of b
//
// The six weights `a` are a group, as are the six `b`. A group's scale is the least for which
// its positive codes add up to 128 at most, and its negative ones likewise. Inputs are at most 255,
// so no sum can leave 16 bits. Larger groups would need coarser codes.

#include <span>

#include "matrix/view.h"

namespace nnetkit::cpu {

inline constexpr int32 kGroupedWords = 3;
inline constexpr int32 kGroupedValues = 4 * kGroupedWords;

/// As ConvertWeightRow, for finite weights. A weight is about  the returned scale * its group's
/// scale * code.
float GroupWeightRow(std::span<const int32> spans, const float *weights, int32 *words,
                     std::span<float> code_sums);

}  // namespace nnetkit::cpu
