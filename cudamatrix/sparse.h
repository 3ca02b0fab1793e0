#pragma once

// Sparse matrices, for the kernels that mix rows and columns.

#include <optional>
#include <span>
#include <vector>

#include "cudamatrix/cu-matrix.h"
#include "cudamatrix/kernels/gather.h"

namespace nnetkit {

/// A sparse matrix on the host, in the layout of cu::SparseLines.
struct SparseMap {
  struct Entry {
    int32 line = 0;
    int32 source = 0;
    BaseFloat weight = 1;
  };

  /// A line's entries keep the order that they have in `entries`. Without `num_lines`, only the
  /// lines that have entries are stored, and `lines` says which they are.
  explicit SparseMap(std::vector<Entry> entries, std::optional<int32> num_lines = {});

  std::vector<int32> starts;
  std::vector<int32> sources;
  Vector weights;  ///< Empty if all are 1.
  std::vector<int32> lines;
};

/// Owns the sparse matrix that MixRows and MixColumns read.
class CuSparse {
 public:
  using Entry = SparseMap::Entry;

  CuSparse() = default;
  explicit CuSparse(const SparseMap &map)
      : starts_(map.starts), sources_(map.sources), weights_(map.weights) {}
  CuSparse(int32 num_lines, std::span<const Entry> entries)
      : CuSparse(SparseMap({entries.begin(), entries.end()}, num_lines)) {}

  /// The same with each entry's line and source exchanged: the map that derivatives take.
  static CuSparse Transposed(int32 num_sources, std::span<const Entry> entries);

  cu::SparseLines View() const { return {starts_, sources_, weights_}; }

 private:
  CuArray<int32> starts_;
  CuArray<int32> sources_;
  CuVector weights_;
};

}  // namespace nnetkit
