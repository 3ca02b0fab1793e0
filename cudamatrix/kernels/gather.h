#pragma once

// Kernels that move data by index. Callers check the indices. Sums run in the order given.
// Where there is a beta, 0 means that the output is not read.

#include "cudamatrix/cu-view.h"

namespace nnetkit::cu {

/// out[r] = alpha * in.Row(r) + beta * out[r].
struct CopyRows {
  BaseFloat alpha = 1;
  MappedRows in;
  BaseFloat beta = 0;
  CuView out;
};

/// A sparse matrix: line i has the entries j in [starts[i], starts[i + 1]), each with a source
/// index and a weight. Empty `weights` stand for ones.
struct SparseLines {
  CuSpan<const int32> starts;
  CuSpan<const int32> sources;
  CuConstVectorView weights;

  NNETKIT_PORTABLE int32 NumLines() const {
    return starts.Empty() ? 0 : static_cast<int32>(starts.size - 1);
  }
  NNETKIT_PORTABLE BaseFloat Weight(int32 j) const { return weights.Empty() ? 1 : weights[j]; }
};

/// For each line i, with r = targets[i], or i if `targets` is empty:
///   out[r] = alpha * sum_j weights[j] * in[sources[j]] + beta * out[r].
/// Targets are distinct, and other rows are not touched.
struct MixRows {
  BaseFloat alpha = 1;
  CuConstView in;
  SparseLines lines;
  CuSpan<const int32> targets;
  BaseFloat beta = 0;
  CuView out;
};

/// out(r, i) = sum_j weights[j] * in(r, sources[j]), over the entries of line i.
struct MixColumns {
  CuConstView in;
  SparseLines lines;
  CuView out;
};

/// A row of the input is a tensor [outer, size, inner], and one of the output [outer, K, inner],
/// with K = indices.cols:  out(r, o, k, i) = in(r, o, indices(r, k), i), or 0 for the index -1.
struct AxisIndices {
  View<const int32, DeviceMemory> indices;
  int32 size = 0;
  int32 inner = 1;
};

struct GatherAxis {
  AxisIndices axis;
  CuConstView in;
  CuView out;
};

/// The transpose of GatherAxis. Sets all of in_deriv.
struct ScatterAxis {
  AxisIndices axis;
  CuConstView out_deriv;
  CuView in_deriv;
};

/// A row of `table` is out.cols bytes, a float32 scale and a float32 minimum, not aligned:
///   out(r, c) = byte c * scale + minimum, of row rows[r].
struct GatherQuantizedRows {
  View<const uint8, DeviceMemory> table;
  CuSpan<const int32> rows;
  CuView out;
};

}  // namespace nnetkit::cu
