#pragma once

// Quantizes a layer's weights to 8 bits, with no calibration data. The layer y = W x becomes
//
//   y[r] = row_scales[r] * sum_c codes[r][c] * x'[c] + row_offsets[r],
//   x'[c] = (x[c] - centers[c]) * column_scales[c],
//
// where the columns of x' are alike in size, so that each frame can be quantized with one scale.

#include <memory>
#include <span>
#include <vector>

#include "cudamatrix/kernels/product.h"

namespace nnetkit {

/// What the model itself suggests of a layer's input. Each vector has a value for each column of
/// the weights, or is empty for means of 0 and deviations of 1.
struct ExpectedInput {
  Vector means;
  Vector deviations;  ///< Positive. Only their ratios matter.
  /// The value that a column often takes exactly, as after a ReLU, or else its mean.
  Vector centers;
  /// If the input is neighbouring frames of one source, side by side: a frame's width. Else 0.
  int32 tap_dim = 0;
};

/// Neighbouring frames of speech are alike. So this share of a weight's rounding error is added to
/// the next tap's weight before that is rounded, and the two errors partly cancel.
inline constexpr float kErrorFeedback = 0.65f;

struct QuantizedWeights {
  /// The weight in units of codes, to 9 bits. An instruction that cannot multiply the codes as they
  /// are rounds these instead, since to round the codes again would double their error.
  float FineCode(int32 r, int32 c) const {
    const int64 i = int64{r} * cols + c;
    if (ninth_bits.empty()) return codes[i];
    const int32 bit =
        ninth_bits[i >> 3] >> (i & 7) & 1;  // Random, so a branch on it would be slow.
    return static_cast<float>(4 * codes[i] + 2 * bit - 1) / 4;
  }

  int32 rows = 0;
  int32 cols = 0;
  int32 tap_dim = 0;
  Vector row_scales;  ///< NaN for a row with a weight that is not finite.
  /// W centers, and the mean error of the codes.
  Vector row_offsets;
  Vector column_scales;
  Vector centers;
  Vector means;
  std::vector<int8_t> codes;
  std::vector<uint8> ninth_bits;  ///< Eight to a byte, the lowest first. May be empty.
};

QuantizedWeights Quantize(ConstMatrixView weights, const ExpectedInput &input = {});

namespace cu {

/// A product in int8 cannot have more columns of input, or its 32-bit sums could overflow.
inline constexpr int32 kLongestSpan = 1 << 16;

/// Packs the weights for a Product in int8 on the CPU. The product's input is the columns `spans`,
/// each of which is whole taps that share one scale. If a layer is split into several products,
/// the one with column 0 adds the row offsets.
std::unique_ptr<PreparedWeights> PrepareWeights(const QuantizedWeights &weights,
                                                std::span<const IndexRange> spans);

}  // namespace cu
}  // namespace nnetkit
