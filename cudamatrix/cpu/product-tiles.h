#pragma once

// The vector code of matrix products. A tile is kTileRows rows by one panel, summed in registers.

#include <array>
#include <span>

#include "cudamatrix/cpu/packed-matrix.h"
#include "cudamatrix/cpu/winograd.h"
#include "cudamatrix/kernels/product.h"

namespace nnetkit::cpu {

inline constexpr int32 kTileRows = 6;

struct TileShape {
  int32 lanes = 0;    ///< Floats in a vector.
  int32 vectors = 0;  ///< In the widest panel.
};

/// For the instruction set in use.
TileShape GetTileShape();

/// to = alpha * from, or its transpose; the columns of `to` beyond the result are zeroed. With an
/// alpha of 1, a transpose keeps every bit.
void PackPanel(CuConstView from, bool transpose, BaseFloat alpha, CuView to);

/// Winograd's input transform of one group:  to[p] = sum_i input[p][i] * from[i].
struct RowTransform {
  static constexpr int32 kMostPoints = Winograd<kLargeGroup, 3>::kPoints;

  const RowGroups *groups = nullptr;
  int64 size = 0;  ///< Of each row.
  std::array<const BaseFloat *, kMostPoints> from{};
  std::array<BaseFloat *, kMostPoints> to{};
  /// The `from` of a later call, to be fetched meanwhile.
  std::array<const BaseFloat *, kMostPoints> upcoming{};
};

void TransformRows(const RowTransform &transform);

/// A stretch of the left-hand side's depth: element k of row r is rows[r][k * Block::depth_stride].
/// There are pointers for whole tiles.
struct Segment {
  const BaseFloat *const *rows = nullptr;
  int32 depth = 0;
  int32 first_weight = 0;  ///< The row of the weights that it starts at.
};

/// Some rows times some panels, over some of the depth; small enough for the second-level cache.
struct Block {
  int32 num_rows = 0;
  /// One after another along the depth; for Winograd, the segments of each point in turn.
  std::span<const Segment> segments;
  int64 depth_stride = 1;

  const PackedMatrix *weights = nullptr;
  std::span<const PackedMatrix::Panel> panels;
  int32 depth = 0;
  bool resume = false;    ///< The block is not the first stretch of the depth.
  bool finish = false;    ///< The block is the last stretch.
  int32 next_weight = 0;  ///< The row of the weights that the next block starts at.
  /// Holds all tiles' sums from one stretch of depth to the next, or one tile's if there is one.
  BaseFloat *sums = nullptr;

  /// Row r of the block is row first_row + r of the output; for Winograd, that group of `groups`.
  int32 first_row = 0;
  const RowGroups *groups = nullptr;
  int32 tap_distance = 0;  ///< In rows of the weights, from one tap of a filter to the next.
  /// Room for a panel's weights at each point but 0 and infinity. They are made as they are first
  /// used, which costs less than to keep them, and to fetch them from memory.
  BaseFloat *weights_at_points = nullptr;
  const cu::Epilogue *epilogue = nullptr;
  CuView out;
};

/// At the end of the depth, applies the epilogue to each tile and stores it.
void MultiplyBlock(const Block &block);

}  // namespace nnetkit::cpu
