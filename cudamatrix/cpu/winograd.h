#pragma once

// Winograd's minimal filtering. A product whose r taps read one matrix at evenly spaced rows is a
// one-dimensional convolution. For m outputs in a row it needs only n = m + r - 1 products, and
// not m * r:
//
//   y[k] = sum_p output[k][p] * (sum_i input[p][i] * x[i]) (sum_j at[p]^j * W[j])^T
//
// The weights are a polynomial, taken at n points. At the first, 0, it is the first tap's weights,
// and at the last, infinity, the last tap's.

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "cudamatrix/cu-view.h"

namespace nnetkit::cpu {

/// The two values of m. The larger saves more, but wastes more where runs of outputs are short, as
/// in a batch of streams.
inline constexpr int32 kSmallGroup = 4, kLargeGroup = 6;

/// F(kOutputs, kTaps), by Lagrange interpolation.
template <int32 kOutputs, int32 kTaps>
struct Winograd {
  static constexpr int32 kPoints = kOutputs + kTaps - 1;
  /// Small, and closed under reciprocals up to sign, which keeps the rounding error low.
  static constexpr float kAt[7] = {0, 1, -1, 0.5, -2, -0.5, 2};

  constexpr Winograd() {
    for (int32 p = 0; p < kPoints; ++p) {
      // The product of (x - at[q]) / (at[p] - at[q]) over the other finite points q.
      const bool is_finite = p < kPoints - 1;
      double basis[kPoints] = {1};
      for (int32 q = 0; q < kPoints - 1; ++q) {
        for (int32 i = kPoints - 1; q != p && i >= 0; --i) {
          basis[i] = (i > 0 ? basis[i - 1] : 0) - kAt[q] * basis[i];
          if (is_finite) basis[i] /= kAt[p] - kAt[q];
        }
      }
      for (int32 i = 0; i < kPoints; ++i) input[p][i] = static_cast<float>(basis[i]);
      for (int32 k = 0; is_finite && k < kOutputs; ++k)
        output[k][p] = k == 0 ? 1 : output[k - 1][p] * kAt[p];
    }
    output[kOutputs - 1][kPoints - 1] = 1;
  }

  float input[kPoints][kPoints] = {};
  float output[kOutputs][kPoints] = {};
};

/// A product's rows in groups of m consecutive outputs. Where a run of outputs ends
/// within a group, the rest is kNoRow.
///
/// The product may be a sum of several such filters: a 3 x 3 convolution is three filters along
/// time, or three along height. Tap j of filter f is the product's tap j * tap_stride + f *
/// filter_stride.
struct RowGroups {
  int32 taps = 0;  ///< r: 2 or 3.
  int32 filters = 1;
  int32 tap_stride = 1;
  int32 filter_stride = 1;
  int32 outputs = 0;  ///< m.
  int32 size = 0;
  std::vector<int32> sources;  ///< size x filters x points: the rows x[i].
  std::vector<int32> targets;  ///< size x outputs: the rows y[k].

  int32 Points() const { return outputs + taps - 1; }
};

/// Finds the groups from the row maps alone, so dilation, subsampling and ragged batches need no
/// cases of their own. Nothing if the taps read different matrices, or too little is saved.
std::optional<RowGroups> GroupRows(std::span<const MappedRows> taps, int32 num_rows);

}  // namespace nnetkit::cpu
