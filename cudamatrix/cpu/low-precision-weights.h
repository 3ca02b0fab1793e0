#pragma once

// The packed weights of a product in 8 or 16 bits.

#include <vector>

#include "cudamatrix/cpu/dot-products.h"
#include "cudamatrix/cpu/packed-matrix.h"
#include "cudamatrix/quantize.h"

namespace nnetkit::cpu {

struct LowPrecisionWeights final : cu::PreparedWeights {
  /// Columns of the input that are converted together, and in int8 share a scale.
  struct Span {
    int32 width = 0;
    int32 first_word = 0;  ///< Its first row in `words`.
    /// With integers, what is quantized is  x * factors + shifts.
    Vector factors;
    Vector shifts;
    /// The first span that converts a row just as this one does. They share their converted rows.
    int32 twin = 0;
  };

  /// In 16 bits. `widths` are those of the spans; int16 has just one.
  LowPrecisionWeights(CuConstView weights, std::span<const int32> widths, Dot chosen);
  /// In int8. `columns` are those of the spans.
  LowPrecisionWeights(const QuantizedWeights &weights, std::span<const IndexRange> columns,
                      Dot chosen);

  bool MayOverwriteAddend() const override { return true; }
  bool WritesBf16Rows() const override { return IsAmx(dot); }
  bool ReadsBf16Rows() const override { return dot == Dot::kAmxInt8; }

  /// A *pass* multiplies one converted row by one span's weights.
  int32 NumPasses() const { return has_two_bytes ? 2 : static_cast<int32>(spans.size()); }
  int32 SpanOfPass(int64 pass) const { return has_two_bytes ? 0 : static_cast<int32>(pass); }

  Dot dot;
  std::vector<Span> spans;
  /// The input is a bottleneck, one span of so few columns that it can afford 16 bits: a second
  /// pass multiplies the same weights by the codes of what the first codes missed.
  bool has_two_bytes = false;
  PackedMatrix words;  ///< Each float holds the bits of a word.
  // These have a value for each output, and are padded to whole panels.
  Vector scales;
  Vector offsets;
  Matrix code_sums;  ///< A row for each span.

 private:
  LowPrecisionWeights(int32 rows, std::span<const int32> widths, Dot chosen);
  /// Packs what write_row(r, words) gives for each output r.
  void Pack(const auto &write_row);
  void PackInt16(CuConstView weights);
};

}  // namespace nnetkit::cpu
