#pragma once

// Portable kernels of objectives.

#include "cudamatrix/kernels/gather.h"

namespace nnetkit::cu {

/// out(i, sources[j]) += weights[j], for the entries j of each line i.
struct AddSparse {
  SparseLines lines;
  CuView out;

  NNETKIT_PORTABLE int32 Rows() const { return out.rows; }
  NNETKIT_PORTABLE int32 Cols() const { return 1; }
  NNETKIT_PORTABLE void operator()(int32 r, int32 /*col*/) const {
    for (int32 j = lines.starts[r]; j < lines.starts[r + 1]; ++j) {
      out(r, lines.sources[j]) += lines.weights.Empty() ? 1 : lines.weights[j];
    }
  }
};

/// The column of each row's first largest value.
struct ArgMax {
  CuConstView in;
  CuSpan<int32> out;

  NNETKIT_PORTABLE int32 Rows() const { return in.rows; }
  NNETKIT_PORTABLE int32 Cols() const { return 1; }
  NNETKIT_PORTABLE void operator()(int32 r, int32 /*col*/) const {
    int32 best = 0;
    for (int32 c = 1; c < in.cols; ++c) best = in(r, c) > in(r, best) ? c : best;
    out[r] = best;
  }
};

}  // namespace nnetkit::cu
