#pragma once

// A matrix of weights in 8 or 16 bits, as a model file holds it. See docs/file-formats.md.

#include <optional>
#include <vector>

#include "cudamatrix/cu-matrix.h"

namespace nnetkit {

class TokenReader;
class TokenWriter;

enum class Storage { kFloat32, kFloat16, kInt8 };

class StoredWeights {
 public:
  /// Throws if a weight does not fit. `storage` is kFloat16 or kInt8.
  StoredWeights(ConstMatrixView weights, Storage storage);

  /// Nothing, if the next token is not that of 8-bit or 16-bit weights.
  static std::optional<StoredWeights> ReadIfNext(TokenReader &reader);
  void Write(TokenWriter &writer) const;

  int32 NumRows() const { return rows_; }
  int32 NumCols() const { return cols_; }
  CuMatrix Widened() const;

 private:
  StoredWeights() = default;

  int32 rows_ = 0;
  int32 cols_ = 0;
  // Either weight(r, c) = scales[r] * codes[r * cols + c], or the weights are IEEE half floats.
  Vector scales_;
  std::vector<int8_t> codes_;
  std::vector<uint16_t> halves_;
};

}  // namespace nnetkit
