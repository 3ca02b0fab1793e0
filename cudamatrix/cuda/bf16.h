#pragma once

// Under --precision=bf16, a product that gathers its taps stores them as bfloat16, and multiplies
// them by a bfloat16 copy of its weights.

#include <cstring>

#include "cudamatrix/cu-matrix.h"
#include "cudamatrix/kernels/product.h"

namespace nnetkit::cuda {

/// The upper half of a float's bits, rounded to the nearest, with ties to even.
NNETKIT_PORTABLE inline uint16_t ToBf16(float value) {
  constexpr uint32 kInfinity = 0x7f800000;
  constexpr uint16_t kNan = 0x7fc0;
  uint32 bits = 0;
  memcpy(&bits, &value, sizeof bits);
  if ((bits << 1U) > (kInfinity << 1U)) return kNan;
  return static_cast<uint16_t>((bits + 0x7fff + (bits >> 16U & 1U)) >> 16U);
}

struct Bf16Weights final : cu::PreparedWeights {
  explicit Bf16Weights(CuConstView weights) : PreparedWeights(CuMatrix(weights)) {
    const Matrix floats = ToHost(weights);
    std::vector<uint16_t> rounded(weights.Size());
    for (size_t i = 0; i < rounded.size(); ++i) rounded[i] = ToBf16(floats.View().data[i]);
    values = CuArray<uint16_t>(rounded);
  }

  CuArray<uint16_t> values;  ///< Row by row, without gaps.
};

}  // namespace nnetkit::cuda
