#pragma once

// Views of the memory that the active back end computes in: the GPU's, or else the host's.

#include "matrix/view.h"

#ifdef __CUDACC__
#define NNETKIT_PORTABLE __host__ __device__
#else
#define NNETKIT_PORTABLE
#endif

namespace nnetkit {

using CuView = View<BaseFloat, DeviceMemory>;
using CuConstView = View<const BaseFloat, DeviceMemory>;

/// Consecutive elements in device memory.
template <class T>
struct CuSpan {
  T *data = nullptr;
  int64 size = 0;

  NNETKIT_PORTABLE operator CuSpan<const T>() const requires(!std::is_const_v<T>) {
    return {data, size};
  }

  NNETKIT_PORTABLE bool Empty() const { return size == 0; }
  NNETKIT_PORTABLE T &operator[](int64 i) const { return data[i]; }

  NNETKIT_PORTABLE CuSpan Range(int64 first, int64 count) const {
    CheckRange(first, count, size);
    return {data + first, count};
  }

  /// A matrix whose `rows` rows are all these elements.
  NNETKIT_PORTABLE View<T, DeviceMemory> AsRows(int32 rows = 1) const {
    return {data, rows, static_cast<int32>(size), rows == 1 ? size : 0};
  }
};

using CuVectorView = CuSpan<BaseFloat>;
using CuConstVectorView = CuSpan<const BaseFloat>;

template <class T>
NNETKIT_PORTABLE CuSpan<T> RowOf(View<T, DeviceMemory> matrix, int32 r = 0) {
  return {matrix.Row(r), matrix.cols};
}

/// The half-open range [begin, end).
struct IndexRange {
  int32 begin = 0;
  int32 end = 0;

  NNETKIT_PORTABLE int32 Size() const { return end - begin; }
  bool operator==(const IndexRange &) const = default;
};

/// In a row map: a row of zeros.
inline constexpr int32 kNoRow = -1;

/// A matrix read through a row map: row r is matrix[rows[r]], or matrix[r] if `rows` is empty.
struct MappedRows {
  CuConstView matrix;
  CuSpan<const int32> rows;

  /// Null for a row of zeros.
  NNETKIT_PORTABLE const BaseFloat *Row(int64 r) const {
    if (rows.Empty()) return matrix.Row(r);
    return rows[r] == kNoRow ? nullptr : matrix.Row(rows[r]);
  }
};

}  // namespace nnetkit
