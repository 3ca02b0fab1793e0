#pragma once

// Cuts a product into blocks that fit the cache, and shares them among the threads.

#include <functional>

#include "cudamatrix/cpu/packed-matrix.h"
#include "cudamatrix/cpu/winograd.h"
#include "cudamatrix/kernels/product.h"

namespace nnetkit::cpu {

struct PackedProduct {
  std::span<const MappedRows> taps;
  /// The left-hand side is the transpose of the one tap, which has no row map.
  bool transposed = false;
  const PackedMatrix *weights = nullptr;
  const RowGroups *groups = nullptr;  ///< For Winograd.
  cu::Epilogue epilogue;
  CuView out;
};

/// How a product is cut into parts that run in parallel.
class ProductParts {
 public:
  /// A part has at most `most_tiles` tiles of rows. The panels are cut too if that leaves fewer
  /// parts than threads. `tasks` is how many threads the work is worth.
  ProductParts(int32 num_rows, int32 tile_rows, const PackedMatrix &weights, int32 most_tiles,
               double tasks);

  int32 NumRowParts() const { return row_parts_; }
  IndexRange Rows(int64 row_part) const;
  void Run(const std::function<void(IndexRange, std::span<const PackedMatrix::Panel>)> &part) const;

 private:
  int32 num_rows_;
  int32 tile_rows_;
  std::span<const PackedMatrix::Panel> panels_;
  int32 row_parts_ = 1;
  int32 column_parts_ = 1;
};

/// Each sum runs over the depth in order, so the result does not depend on the threads.
void Multiply(const PackedProduct &product);

}  // namespace nnetkit::cpu
