#pragma once

// Non-owning views. Kernels of every back end use them, so they are constexpr and do without fmt.

#include <cassert>
#include <cstdint>
#include <type_traits>

namespace nnetkit {

using BaseFloat = float;
using int32 = std::int32_t;
using int64 = std::int64_t;
using uint8 = std::uint8_t;
using uint32 = std::uint32_t;
using uint64 = std::uint64_t;

/// a / b, rounded up, for a >= 0 and b > 0.
template <class T>
constexpr T DivideUp(T a, std::type_identity_t<T> b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

[[noreturn]] void FailRange(int64 first, int64 count, int64 size);

/// Throws unless [first, first + count) lies within [0, size). Only the host can throw, so views
/// are sliced before a kernel is launched.
constexpr void CheckRange(int64 first, int64 count, int64 size) {
  if (first < 0 || count < 0 || count > size - first) FailRange(first, count, size);
}

/// Tags that keep a view of one kind of memory from being passed for the other.
struct HostMemory;
struct DeviceMemory;

/// Row-major elements; row r starts at data + r * stride. A stride of 0 repeats one row.
template <class T, class Memory>
struct View {
  T *data = nullptr;
  int32 rows = 0;
  int32 cols = 0;
  int64 stride = 0;

  constexpr operator View<const T, Memory>() const requires(!std::is_const_v<T>) {
    return {data, rows, cols, stride};
  }

  constexpr bool Empty() const { return rows == 0 || cols == 0; }
  constexpr int64 Size() const { return int64{rows} * cols; }
  constexpr bool IsContiguous() const { return stride == cols || rows <= 1; }
  constexpr bool RepeatsRows() const { return stride < cols && rows > 1; }
  constexpr T *Row(int64 r) const { return data + r * stride; }
  constexpr T &operator()(int64 r, int64 c) const { return Row(r)[c]; }

  constexpr View RowRange(int32 first, int32 count) const {
    CheckRange(first, count, rows);
    return {data == nullptr ? data : Row(first), count, cols, stride};
  }

  constexpr View ColRange(int32 first, int32 count) const {
    CheckRange(first, count, cols);
    return {data == nullptr ? data : data + first, rows, count, stride};
  }

  /// The same elements, cut into rows of `width`.
  constexpr View Reshaped(int32 width) const {
    const bool fits = IsContiguous() && width > 0 && Size() % width == 0;
    CheckRange(0, width, fits && Size() / width <= INT32_MAX ? width : -1);
    return {data, static_cast<int32>(Size() / width), width, width};
  }
};

using MatrixView = View<BaseFloat, HostMemory>;
using ConstMatrixView = View<const BaseFloat, HostMemory>;

}  // namespace nnetkit
