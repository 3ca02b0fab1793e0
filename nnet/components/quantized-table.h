#pragma once

// The 8-bit form of a GatherComponent's table.

#include "cudamatrix/cu-matrix.h"

namespace nnetkit {

class TokenReader;
class TokenWriter;

/// A matrix at a byte a value. Each row is its bytes, a float32 scale and a float32 minimum, and
/// stands for byte * scale + minimum.
class QuantizedTable {
 public:
  QuantizedTable() = default;
  /// Refuses values that are not finite.
  explicit QuantizedTable(ConstMatrixView values);

  /// A binary file has the rows as they are in memory. A text file has a matrix, with two columns
  /// for the scale and the minimum.
  static QuantizedTable Read(TokenReader &reader, int32 rows, int32 cols);
  void Write(TokenWriter &writer) const;

  void Gather(CuSpan<const int32> rows, CuView out) const;

 private:
  QuantizedTable(int32 rows, int32 cols, std::span<const uint8> bytes)
      : rows_(rows), cols_(cols), bytes_(bytes) {}

  int32 rows_ = 0;
  int32 cols_ = 0;
  CuArray<uint8> bytes_;
};

}  // namespace nnetkit
