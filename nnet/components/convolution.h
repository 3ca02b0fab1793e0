#pragma once

// A convolution as one matrix product, with no copy of its patches. A frame is a row of cells, one
// for each height, and a cell has a column for each filter. The product has a row for each cell of
// the output, and a tap for each offset.

#include <vector>

#include "cudamatrix/kernels/product.h"

namespace nnetkit {

class Convolution {
 public:
  /// Tap k reads the frame number frames[k] of those that make an output frame. For the output's
  /// cell j, it reads the cell cells[k * n + j] of that frame, or zeros if that is kNoRow.
  Convolution(std::vector<int32> frames, std::span<const int32> cells);

  int32 NumTaps() const { return static_cast<int32>(frames_.size()); }

  /// The taps, addend and output of `product` have a row for each frame. Its weights and the rest
  /// of its epilogue are those of one cell.
  void Run(const cu::Product &product) const;

 private:
  std::vector<int32> frames_;
  int32 cells_out_;
  CuArray<int32> patterns_;  ///< `cells`, and a last row for the addend.
};

}  // namespace nnetkit
