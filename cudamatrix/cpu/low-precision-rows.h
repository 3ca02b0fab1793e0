#pragma once

// Rows of floats become rows of words: four 8-bit codes to a word, or two numbers of 16 bits.

#include <span>

#include "cudamatrix/cpu/amx.h"
#include "cudamatrix/cpu/dot-products.h"
#include "cudamatrix/cpu/grouped-weights.h"

namespace nnetkit::cpu {

/// Writing a row may touch this many words beyond its end.
inline constexpr int32 kSpareWords = 16;

/// A smaller scale counts as none, since its reciprocal might not exist.
inline constexpr float kLeastScale = 1e-30f;

/// By Cauchy and Schwarz, no sum of two such rows' products leaves 32 bits, and no code leaves 16.
/// Rounding adds at most 128 to the norm.
inline constexpr float kNormOfInt16 = 32'500;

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

/// The floats that quantizing a row of `width` values needs. It runs in fours of whole vectors.
inline int32 ScratchForRow(int32 width) { return (width / 64 + 2) * 64; }

/// Rows of a layer's input. Each is made of pieces of the given widths.
struct RowsToConvert {
  std::span<const int32> widths;
  const float *const *pieces = nullptr;  ///< One row's after another. Null stands for zeros.
  std::span<ConvertedRow> out;           ///< In the order of their words in memory.

  // The rest is for integers, which quantize  x * factors + shifts.
  const float *factors = nullptr;
  const float *shifts = nullptr;
  std::span<ConvertedRow> rests;  ///< If not empty, these get the codes of what `out` missed.
  float *scratch = nullptr;       ///< For two rows.
  bool from_bf16 = false;         ///< The pieces hold bfloat16s. Only for AMX.
};

/// The 8-bit codes of a row span its least and its greatest value, and 0 is exact. If a value is
/// not finite, the scale is NaN. 16-bit codes have a Euclidean norm of kNormOfInt16.
void ConvertRows(Dot dot, const RowsToConvert &rows);

/// Converts one span of one output's weights.
void WeightsToBf16(Dot dot, const float *weights, int32 count, int32 *words);

}  // namespace nnetkit::cpu
