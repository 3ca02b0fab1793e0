// Lays out weights of 8 and 16 bits as the chosen instruction reads them.

#include "cudamatrix/cpu/low-precision-weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cudamatrix/cpu/blocks.h"
#include "cudamatrix/cpu/low-precision-rows.h"
#include "cudamatrix/cpu/product-tiles.h"

namespace nnetkit::cpu {
namespace {

/// Up to this depth, storing an output costs about as much as a pass.
constexpr int32 kWidestBottleneck = 128;

std::vector<int32> Widths(std::span<const IndexRange> ranges) {
  std::vector<int32> widths(ranges.size());
  std::ranges::transform(ranges, widths.begin(), &IndexRange::Size);
  return widths;
}

int32 SumOfCodes(const int8_t *codes, int32 count) {
  constexpr int32 kAtOnce = 16;  // A loop of a fixed length is vectorized.
  int32 sum = 0;
  for (; count >= kAtOnce; count -= kAtOnce, codes += kAtOnce) {
    for (int32 i = 0; i < kAtOnce; ++i) sum += codes[i];
  }
  return std::accumulate(codes, codes + count, sum);
}

}  // namespace

LowPrecisionWeights::LowPrecisionWeights(int32 rows, std::span<const int32> widths, Dot chosen)
    : PreparedWeights(CuMatrix::ShapeOnly(rows, std::reduce(widths.begin(), widths.end()))),
      dot(chosen),
      scales(rows + GetTileShape().lanes, 1),
      offsets(scales.size()),
      code_sums(static_cast<int32>(widths.size()), static_cast<int32>(scales.size())) {
  for (int32 word = 0; const int32 width : widths)
    spans.push_back({width, std::exchange(word, word + NumWeightWords(dot, width))});
}

void LowPrecisionWeights::Pack(const auto &write_row) {
  const int32 depth = spans.back().first_word + NumWeightWords(dot, spans.back().width);
  CuMatrix rows(View().rows, depth + kSpareWords);
  Blocks(View().rows, View().cols).Run([&](int64, int64 begin, int64 end) {
    for (auto r = static_cast<int32>(begin); r < end; ++r)
      write_row(r, reinterpret_cast<int32 *>(rows.View().Row(r)));
  });
  words = PackedMatrix(rows.View().ColRange(0, depth), true, 1, PackedMatrix::Uses::kMany,
                       IsAmx(dot) ? 2 : INT32_MAX);
  for (Span &span : spans) {
    const auto is_twin = [&](const Span &other) {
      return other.width == span.width && other.factors == span.factors &&
             other.shifts == span.shifts;
    };
    span.twin = static_cast<int32>(std::find_if(spans.data(), &span, is_twin) - spans.data());
  }
}

/// Nothing is known of the input. But a trained layer has small weights where its input is large,
/// so each column's largest weight is moved from the weights to the input, which evens out both.
void LowPrecisionWeights::PackInt16(CuConstView weights) {
  Span &span = spans[0];
  span.factors = span.shifts = Vector(weights.cols);
  for (int32 r = 0; r < weights.rows; ++r) {
    for (int32 c = 0; c < weights.cols; ++c)
      span.factors[c] = std::max(span.factors[c], std::abs(weights(r, c)));
  }
  Vector inverses = span.factors;
  for (float &factor : inverses) factor = factor < kLeastScale ? 0 : 1 / factor;
  Pack([&](int32 r, int32 *to) {
    const float *const row = weights.Row(r);
    Vector scratch(ScratchForRow(span.width));
    ConvertedRow codes = {to};
    ConvertRows(dot, {.widths = {&span.width, 1},
                      .pieces = &row,
                      .out = {&codes, 1},
                      .factors = inverses.data(),
                      .shifts = span.shifts.data(),
                      .scratch = scratch.data()});
    scales[r] = codes.scale;
  });
}

LowPrecisionWeights::LowPrecisionWeights(CuConstView weights, std::span<const int32> widths,
                                         Dot chosen)
    : LowPrecisionWeights(weights.rows, widths, chosen) {
  if (IsInt16(dot)) {
    PackInt16(weights);
    return;
  }
  Pack([&](int32 r, int32 *to) {
    for (const float *from = weights.Row(r); const Span &span : spans) {
      WeightsToBf16(dot, from, span.width, to + span.first_word);
      from += span.width;
    }
  });
}

LowPrecisionWeights::LowPrecisionWeights(const QuantizedWeights &weights,
                                         std::span<const IndexRange> columns, Dot chosen)
    : LowPrecisionWeights(weights.rows, Widths(columns), chosen) {
  has_two_bytes = spans.size() == 1 && spans[0].width <= kWidestBottleneck &&
                  weights.rows >= 4 * spans[0].width;
  for (size_t s = 0; s < spans.size(); ++s) {
    for (int32 c = columns[s].begin; c < columns[s].end; ++c) {
      spans[s].factors.push_back(weights.column_scales[c]);
      spans[s].shifts.push_back(-weights.centers[c] * weights.column_scales[c]);
    }
  }
  std::ranges::copy(weights.row_scales, scales.begin());
  if (std::ranges::count(columns, 0, &IndexRange::begin) > 0)
    std::ranges::copy(weights.row_offsets, offsets.begin());

  const auto copy_codes = [&](int32 r, int32 *to) {
    for (int32 s = 0; s < std::ssize(spans); ++s) {
      const int8_t *codes = &weights.codes[int64{r} * weights.cols + columns[s].begin];
      std::memcpy(to + spans[s].first_word, codes, spans[s].width);
      code_sums.View()(s, r) = static_cast<float>(SumOfCodes(codes, spans[s].width));
    }
  };
  if (dot != Dot::kPairs) {
    Pack(copy_codes);
    return;
  }

  const float factor = GroupingFactor(std::ranges::max(spans, {}, &Span::width).width);
  Pack([&](int32 r, int32 *to) {
    Vector grouped(weights.cols), errors(weights.tap_dim + weights.cols);
    float mean_change = 0;
    for (int32 s = 0; s < std::ssize(spans); ++s) {
      const auto [begin, end] = columns[s];
      for (int32 c = begin; c < end; ++c) grouped[c] = factor * weights.FineCode(r, c);
      GroupWeights(std::span(grouped).subspan(begin, end - begin), weights.tap_dim,
                   &errors[weights.tap_dim + begin], to + spans[s].first_word);
      int32 sum = 0;
      for (int32 c = begin; c < end; ++c) {
        sum += static_cast<int32>(grouped[c]);
        const float code = weights.codes[int64{r} * weights.cols + c];
        mean_change += (grouped[c] - factor * code) * (weights.means[c] - weights.centers[c]) *
                       weights.column_scales[c];
      }
      code_sums.View()(s, r) = static_cast<float>(sum);
    }
    scales[r] /= factor;
    offsets[r] -= scales[r] * mean_change;
  });
}

}  // namespace nnetkit::cpu
