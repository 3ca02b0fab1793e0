#pragma once

// The weights of Dot::kPairs. vpmaddubsw adds two products into 16 bits, and to widen such sums
// costs twice as much as to make them. So three words' sums are added in 16 bits first, and then
// widened by vpmaddwd, which multiplies each by an integer scale at no cost:
//
//   words 0 to 2:  a a b b   a a b b   a a b b      word 3:  scale of a, scale of b
//
// The six weights `a` are a group, as are the six `b`. A group's positive codes add up to 127 at
// most, and its negative ones likewise. Inputs are at most 255, so no sum can leave 16 bits. Of the
// smallest scales that allow this, the group takes the one that happens to round it best.

#include <span>

#include "matrix/view.h"

namespace nnetkit::cpu {

inline constexpr int32 kGroupedWords = 3;
inline constexpr int32 kGroupedValues = 4 * kGroupedWords;

/// What weights of at most 128 in size are best multiplied by before they are grouped: enough for
/// a fine choice of scales, and little enough for the 32-bit sums of `longest_span` columns.
float GroupingFactor(int32 longest_span);

/// Writes the words of one span, and replaces each of `weights` by its group's scale * its code.
/// Meanwhile errors[i] becomes weight i's rounding error, and if `tap_dim` is not 0, weight i takes
/// its feedback from errors[i - tap_dim].
void GroupWeights(std::span<float> weights, int32 tap_dim, float *errors, int32 *words);

}  // namespace nnetkit::cpu
