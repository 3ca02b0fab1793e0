#pragma once

// Rows of floats become rows of words: four 8-bit codes to a word, or two bfloat16s.

#include <span>

#include "cudamatrix/cpu/amx.h"
#include "cudamatrix/cpu/dot-products.h"
#include "cudamatrix/cpu/grouped-weights.h"

namespace nnetkit::cpu {

/// Writing a row may touch this many words beyond its end.
inline constexpr int32 kSpareWords = 16;

/// A smaller scale counts as none, since its reciprocal might not exist.
inline constexpr float kLeastScale = 1e-30f;

inline int32 NumWords(Dot dot, int32 values) {
  if (dot == Dot::kPairs) return DivideUp(values, kGroupedValues) * kGroupedWords;
  const int32 words = DivideUp(dot == Dot::kAmxSplit ? 3 * values : values, IsInt8(dot) ? 4 : 2);
  return IsAmx(dot) ? DivideUp(words, kAmxSide) * kAmxSide : words;
}

/// With the words that hold the scales of groups.
inline int32 NumWeightWords(Dot dot, int32 values) {
  return NumWords(dot, values) + (dot == Dot::kPairs ? DivideUp(values, kGroupedValues) : 0);
}

/// A value is about  scale * code + offset,  where  offset = -scale * zero point.
struct ConvertedRow {
  int32 *words = nullptr;
  float scale = 1;
  float offset = 0;
};

/// Converts rows of a layer's input. Each is made of pieces of the given widths, whose addresses
/// stand in `pieces`, one row's after another. Null stands for zeros.
///
/// The 8-bit codes of a row span its least and its greatest value, and 0 is exact. If a value is
/// not finite, the scale is NaN.
void ConvertInputs(Dot dot, std::span<const int32> widths, const float *const *pieces,
                   std::span<ConvertedRow> rows);

/// Converts the weights of one output, with each of `spans` starting at a new word. 8-bit codes
/// are symmetric about 0: this returns their scale, and puts each span's sum in `code_sums`.
float ConvertWeightRow(Dot dot, std::span<const int32> spans, const float *weights, int32 *words,
                       std::span<float> code_sums);

}  // namespace nnetkit::cpu
