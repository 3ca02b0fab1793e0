#pragma once

// The vector code of products in int8 and bfloat16.

#include "cudamatrix/cpu/low-precision-product.h"
#include "cudamatrix/cpu/low-precision-rows.h"
#include "cudamatrix/cpu/product-tiles.h"

namespace nnetkit::cpu {

/// Floats that are fetched ahead for each address in a list.
inline constexpr int32 kFetchedAtOnce = 64;

/// Some rows times some panels, over the whole depth.
struct LowPrecisionBlock {
  IndexRange rows;
  /// For each pass in turn: the rows, filled up to whole tiles. For AMX, the words of each 16
  /// follow those of the first of them, at AmxStride.
  std::span<const ConvertedRow> inputs;
  const LowPrecisionWeights *weights = nullptr;
  std::span<const PackedMatrix::Panel> panels;
  /// The next block's input, to be brought into the cache meanwhile. AMX has none.
  std::span<const float *const> to_fetch;
  const cu::Epilogue *epilogue = nullptr;
  const float *const *addends = nullptr;  ///< For each row of `out`, in place of the epilogue's.
  CuView out;
  cu::Bf16Rows bf16;
};

void MultiplyLowPrecisionBlock(const LowPrecisionBlock &block);

}  // namespace nnetkit::cpu
