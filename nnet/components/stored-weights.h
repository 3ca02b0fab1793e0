#pragma once

// A matrix of weights in 8 or 16 bits, as a model file holds it. See docs/file-formats.md.

#include <optional>
#include <vector>

#include "cudamatrix/quantize.h"

namespace nnetkit {

class TokenReader;
class TokenWriter;

class StoredWeights {
 public:
  // Both throw if a weight is not finite.
  static StoredWeights InInt8(ConstMatrixView weights, const ExpectedInput &input);
  static StoredWeights InFloat16(ConstMatrixView weights);

  /// Nothing, if the next token is not that of 8-bit or 16-bit weights.
  static std::optional<StoredWeights> ReadIfNext(TokenReader &reader);
  void Write(TokenWriter &writer) const;

  int32 NumRows() const { return weights_.rows; }
  int32 NumCols() const { return weights_.cols; }
  /// Null for float16.
  const QuantizedWeights *Quantized() const { return halves_.empty() ? &weights_ : nullptr; }
  CuMatrix Widened() const;

 private:
  StoredWeights() = default;
  void Read(TokenReader &reader, bool is_int8, bool is_format_2);

  /// In float16 only the shape and the scales are used, and `halves_` take the place of the codes.
  QuantizedWeights weights_;
  std::vector<uint16_t> halves_;
};

}  // namespace nnetkit
