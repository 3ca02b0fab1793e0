#pragma once

// Matrices and vectors that own their host memory.

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "matrix/view.h"

namespace nnetkit {

using Vector = std::vector<BaseFloat>;
using VectorView = std::span<BaseFloat>;
using ConstVectorView = std::span<const BaseFloat>;

enum class Init { kZero, kUndefined };

/// A row-major matrix in host memory, without gaps between its rows.
class Matrix {
 public:
  Matrix() = default;
  Matrix(int32 rows, int32 cols, Init init = Init::kZero);
  explicit Matrix(ConstMatrixView source);
  Matrix(const Matrix &other) : Matrix(other.View()) {}
  Matrix(Matrix &&other) noexcept { Swap(other); }
  Matrix &operator=(Matrix other) noexcept {
    Swap(other);
    return *this;
  }

  int32 NumRows() const { return rows_; }
  int32 NumCols() const { return cols_; }
  BaseFloat &operator()(int32 r, int32 c) { return View()(r, c); }
  BaseFloat operator()(int32 r, int32 c) const { return View()(r, c); }
  VectorView Row(int32 r) { return {View().Row(r), static_cast<size_t>(cols_)}; }
  ConstVectorView Row(int32 r) const { return {View().Row(r), static_cast<size_t>(cols_)}; }

  MatrixView View() { return {data_.get(), rows_, cols_, cols_}; }
  ConstMatrixView View() const { return {data_.get(), rows_, cols_, cols_}; }
  operator MatrixView() { return View(); }
  operator ConstMatrixView() const { return View(); }

  /// Keeps the elements of the rows that remain; new rows are undefined. Large matrices are
  /// remapped and not copied, so a reader can grow one as its bytes arrive.
  void ResizeRows(int32 rows);

 private:
  struct Free {
    void operator()(BaseFloat *data) const;
  };

  void Swap(Matrix &other) noexcept {
    std::swap(data_, other.data_);
    std::swap(rows_, other.rows_);
    std::swap(cols_, other.cols_);
  }

  std::unique_ptr<BaseFloat, Free> data_;
  int32 rows_ = 0;
  int32 cols_ = 0;
};

/// A vector seen as a matrix of one row.
inline ConstMatrixView AsRow(ConstVectorView vector) {
  const auto dim = static_cast<int32>(vector.size());
  return {vector.data(), 1, dim, dim};
}

/// Copies between views of one shape.
void CopyMatrix(ConstMatrixView from, MatrixView to);

}  // namespace nnetkit
