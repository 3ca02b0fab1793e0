#pragma once

// Products in int8 and bfloat16. Between layers the values stay floats: a product converts its
// input a block of rows at a time, each row once however many taps read it. With 8 bits,
//
//   y[c] = scales[c] * sum over spans s of
//              scale_s * (codes_s . weights_s[c]) + offset_s * code_sums[s][c]
//
// A row's codes depend on that row alone, and their products are summed exactly. So a result does
// not depend on the other rows, or on how they are cut into blocks.

#include <vector>

#include "cudamatrix/cpu/dot-products.h"
#include "cudamatrix/cpu/packed-matrix.h"
#include "cudamatrix/kernels/product.h"

namespace nnetkit::cpu {

/// A longer span could overflow its 32-bit sums.
inline constexpr int32 kLongestSpan = 1 << 16;

struct LowPrecisionWeights final : cu::PreparedWeights {
  /// `span_widths` are as for cu::PrepareWeights.
  LowPrecisionWeights(CuConstView weights, std::span<const int32> span_widths, Dot chosen);

  Dot dot;
  std::vector<int32> spans;
  PackedMatrix words;  ///< Each float holds the bits of a word.
  // The scales and code sums are padded to whole panels.
  CuMatrix scales;     ///< One row.
  CuMatrix code_sums;  ///< A row for each span.
};

void Multiply(const cu::Product &product, const LowPrecisionWeights &weights);

}  // namespace nnetkit::cpu
