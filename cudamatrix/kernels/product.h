#pragma once

// Matrix products.

#include <span>

#include "cudamatrix/cu-matrix.h"

namespace nnetkit::cu {

/// out = alpha * op(a) * op(b) + beta * out. With beta = 0, out is not read.
struct MatMul {
  CuConstView a;
  bool transpose_a = false;
  CuConstView b;
  bool transpose_b = false;
  BaseFloat alpha = 1;
  BaseFloat beta = 0;
  CuView out;
};

/// A copy of constant weights, in the form that a back end likes best. Threads may share it.
class PreparedWeights {
 public:
  explicit PreparedWeights(CuMatrix weights = {}) : weights_(std::move(weights)) {}
  virtual ~PreparedWeights() = default;

  /// For Product::weights. The view has only a shape, if the values are in a form of the back
  /// end's.
  CuConstView View() const { return weights_; }

  /// Whether a Product may write over its addend through a row map. The two must then have the same
  /// form, columns and stride, and each row of `out` must lie at or before its addend's row.
  virtual bool MayOverwriteAddend() const { return false; }
  /// Whether a Product may have Bf16Rows for its output, and for its taps and addend.
  virtual bool WritesBf16Rows() const { return false; }
  virtual bool ReadsBf16Rows() const { return false; }

 private:
  CuMatrix weights_;
};

/// What follows a product:  y = scale * relu(x + bias) + offset + addend_scale * addend.
/// Each part may be absent.
struct Epilogue {
  CuConstVectorView bias;
  bool relu = false;
  CuConstVectorView scale;
  CuConstVectorView offset;
  MappedRows addend;
  BaseFloat addend_scale = 1;
};

/// Which of a product's matrices hold bfloat16s, in the first half of each row's floats. That
/// halves the traffic between two products that memory bounds. Only a plain copy may otherwise
/// touch them.
struct Bf16Rows {
  bool taps = false;
  bool addend = false;
  bool out = false;
};

/// out = epilogue([tap 0, tap 1, ...] * weights^T), with no spliced copy of the taps.
struct Product {
  std::span<const MappedRows> taps;  ///< The span itself is in host memory.
  CuConstView weights;               ///< out.cols x the sum of the taps' widths.
  /// From PrepareWeights(weights), if they are used again.
  const PreparedWeights *prepared = nullptr;
  Epilogue epilogue;
  CuView out;  ///< May be the addend, if that has no row map.
  Bf16Rows bf16;
};

}  // namespace nnetkit::cu
