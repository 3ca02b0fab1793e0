#pragma once

// Owners of device memory. It comes from a pool, so short-lived matrices are cheap.

#include <span>
#include <utility>
#include <vector>

#include "cudamatrix/cu-view.h"
#include "matrix/matrix.h"

namespace nnetkit {

class Backend;

/// Bytes from the back end that was active when they were asked for, aligned to 64 or more.
class CuBuffer {
 public:
  CuBuffer() = default;
  explicit CuBuffer(size_t bytes);
  CuBuffer(const CuBuffer &other);
  CuBuffer(CuBuffer &&other) noexcept;
  CuBuffer &operator=(CuBuffer other) noexcept;
  ~CuBuffer();

  void *Data() const { return data_; }
  size_t Bytes() const { return bytes_; }

  /// Both copy Bytes() bytes, and are done with the host's memory when they return.
  void Upload(const void *from);
  void Download(void *to) const;

 private:
  Backend *backend_ = nullptr;
  void *data_ = nullptr;
  size_t bytes_ = 0;
};

/// An array of trivially copyable elements.
template <class T>
class CuArray {
 public:
  CuArray() = default;
  /// The elements are undefined.
  explicit CuArray(int64 size) : buffer_(size * sizeof(T)) {}
  explicit CuArray(std::span<const T> host) : buffer_(host.size_bytes()) {
    buffer_.Upload(host.data());
  }

  int64 Size() const { return buffer_.Bytes() / sizeof(T); }
  CuSpan<T> View() { return {static_cast<T *>(buffer_.Data()), Size()}; }
  CuSpan<const T> View() const { return {static_cast<const T *>(buffer_.Data()), Size()}; }
  operator CuSpan<T>() { return View(); }
  operator CuSpan<const T>() const { return View(); }

  std::vector<T> ToHost() const {
    std::vector<T> host(Size());
    buffer_.Download(host.data());
    return host;
  }

 private:
  CuBuffer buffer_;
};

using CuVector = CuArray<BaseFloat>;

/// A row-major matrix without gaps between its rows.
class CuMatrix {
 public:
  CuMatrix() = default;
  CuMatrix(int32 rows, int32 cols, Init init = Init::kZero);
  explicit CuMatrix(ConstMatrixView host);
  explicit CuMatrix(CuConstView source);
  CuMatrix(const CuMatrix &other) = default;
  CuMatrix(CuMatrix &&other) noexcept;
  CuMatrix &operator=(CuMatrix other) noexcept;
  ~CuMatrix() = default;

  /// A matrix without elements, which stands for one whose values are held in another form.
  static CuMatrix ShapeOnly(int32 rows, int32 cols);

  int32 NumRows() const { return rows_; }
  int32 NumCols() const { return cols_; }
  CuView View() { return {elements_.View().data, rows_, cols_, cols_}; }
  CuConstView View() const { return {elements_.View().data, rows_, cols_, cols_}; }
  operator CuView() { return View(); }
  operator CuConstView() const { return View(); }

 private:
  CuVector elements_;
  int32 rows_ = 0;
  int32 cols_ = 0;
};

/// Copies between views of one shape; done with the host's memory when they return.
void Upload(ConstMatrixView from, CuView to);
void Download(CuConstView from, MatrixView to);
Matrix ToHost(CuConstView from);

/// Lets the host read a device matrix, which must outlive it. On the CPU nothing is copied.
class HostMirror {
 public:
  explicit HostMirror(CuConstView device);
  ConstMatrixView View() const { return view_; }

 private:
  Matrix copy_;
  ConstMatrixView view_;
};

}  // namespace nnetkit
