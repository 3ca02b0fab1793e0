#pragma once

// Reductions over the axes of a row and over ranges of rows.

#include <span>

#include "cudamatrix/cu-view.h"

namespace nnetkit::cu {

enum class ReduceOp {
  kSum,
  kMean,
  kMax,
  kMin,
  kL1,
  kL2,
  kStddev,
  kLogSumExp,
  kWeightedSum,         ///< Over rows only; the input's last column holds the weights.
  kSoftmaxWeightedSum,  ///< The same, with the softmax of that column over the range.
};

NNETKIT_PORTABLE inline bool IsWeighted(ReduceOp op) {
  return op == ReduceOp::kWeightedSum || op == ReduceOp::kSoftmaxWeightedSum;
}

/// Below this norm, kL2 passes its derivative on unchanged.
inline constexpr float kSmallestNorm = 1e-12f;

/// A row as a tensor whose axes are kept and reduced in turn, outermost first.
struct ReduceShape {
  /// Merges neighbouring axes of one kind, and drops those of size 1.
  static ReduceShape Of(std::span<const int32> sizes, std::span<const int32> reduced_axes);

  static constexpr int32 kMaxAxes = 31;  // Each has a size of 2 or more.
  int32 num_axes = 0;
  bool first_is_reduced = false;
  int32 sizes[kMaxAxes] = {};

  NNETKIT_PORTABLE bool IsReduced(int32 axis) const { return (axis % 2 == 0) == first_is_reduced; }
  NNETKIT_PORTABLE int32 NumKept() const { return SizeOf(false); }
  NNETKIT_PORTABLE int32 NumReduced() const { return SizeOf(true); }

  /// The output column that an input column goes to.
  NNETKIT_PORTABLE int32 KeptIndex(int32 col) const {
    int32 index = 0;
    for (int32 axis = num_axes - 1, stride = 1; axis >= 0; col /= sizes[axis--]) {
      if (IsReduced(axis)) continue;
      index += col % sizes[axis] * stride;
      stride *= sizes[axis];
    }
    return index;
  }

 private:
  NNETKIT_PORTABLE int32 SizeOf(bool reduced) const {
    int32 size = 1;
    for (int32 axis = 0; axis < num_axes; ++axis)
      size *= IsReduced(axis) == reduced ? sizes[axis] : 1;
    return size;
  }
};

/// The input rows of output row i.
NNETKIT_PORTABLE inline IndexRange RangeOf(CuSpan<const IndexRange> ranges, int32 i) {
  return ranges.Empty() ? IndexRange{i, i + 1} : ranges[i];
}

/// Output row i reduces the rows ranges[i] of the input, or row i if `ranges` is empty.
/// Ranges may overlap. An empty range yields zeros.
struct Reduce {
  ReduceOp op = ReduceOp::kSum;
  ReduceShape shape;
  CuSpan<const IndexRange> ranges;
  CuConstView in;
  CuView out;
};

/// Sets all of in_deriv. Here the ranges must tile the input's rows, in order.
/// The sum and the mean read neither in_value nor out_value.
struct DiffReduce {
  ReduceOp op = ReduceOp::kSum;
  ReduceShape shape;
  CuSpan<const IndexRange> ranges;
  CuConstView in_value;
  CuConstView out_value;
  CuConstView out_deriv;
  CuView in_deriv;
};

/// Each column's mean and variance (divided by the count) over each range of rows, from one read
/// of the input. Ranges may overlap, and are not empty.
struct RangeMoments {
  CuSpan<const IndexRange> ranges;
  CuConstView in;
  CuView mean;
  CuView variance;
};

/// With n_i = ranges[i].Size(), summing over the i in covers[r], the ranges that hold row r:
///   in_deriv[r] = sum_i (mean_deriv[i] + 2 * variance_deriv[i] * (in_value[r] - mean[i])) / n_i.
struct DiffRangeMoments {
  CuSpan<const IndexRange> ranges;
  CuSpan<const IndexRange> covers;
  CuConstView in_value;
  CuConstView mean;
  CuConstView mean_deriv;
  CuConstView variance_deriv;
  CuView in_deriv;
};

}  // namespace nnetkit::cu
