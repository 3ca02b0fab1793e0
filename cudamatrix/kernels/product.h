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

/// out = epilogue([tap 0, tap 1, ...] * weights^T), with no spliced copy of the taps.
struct Product {
  std::span<const MappedRows> taps;  ///< The span itself is in host memory.
  CuConstView weights;               ///< out.cols x the sum of the taps' widths.
  /// From PrepareWeights(weights), if they are used again.
  const PreparedWeights *prepared = nullptr;
  Epilogue epilogue;
  CuView out;  ///< May be the addend, if that has no row map.
};

}  // namespace nnetkit::cu
