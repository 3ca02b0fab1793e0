#pragma once

// Weighted sums of rows, for the components that move frames.

#include <vector>

#include "cudamatrix/sparse.h"

namespace nnetkit {

/// A linear map between the rows of two matrices, as a list of terms.
class RowMix {
 public:
  void Reserve(int64 terms) { terms_.reserve(terms); }
  void Add(int32 out_row, int32 in_row, BaseFloat weight = 1) {
    terms_.push_back({out_row, in_row, weight});
  }
  bool Empty() const { return terms_.empty(); }

  /// Sets all of `out`.
  void Apply(CuConstView in, CuView out) const;
  /// Adds to the rows of `out` that have terms, and returns them, in order. Touches no others.
  std::vector<int32> AddTo(CuConstView in, CuView out) const;
  /// Sets all of `in_deriv`.
  void ApplyTransposed(CuConstView out_deriv, CuView in_deriv) const;

 private:
  std::vector<CuSparse::Entry> terms_;
};

}  // namespace nnetkit
