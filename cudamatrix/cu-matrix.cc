// Allocates device memory, and copies it to and from the host.

#include "cudamatrix/cu-matrix.h"

#include "cudamatrix/backend.h"
#include "matrix/error.h"

namespace nnetkit {
namespace {

using enum Transfer::Direction;

template <class From, class To>
void CopyView(Transfer::Direction direction, From from, To to) {
  if (from.rows != to.rows || from.cols != to.cols) {
    Fail("cannot copy a {} x {} matrix to a {} x {} one", from.rows, from.cols, to.rows, to.cols);
  }
  if (from.Empty()) return;
  constexpr size_t kSize = sizeof(BaseFloat);
  if (from.IsContiguous() && to.IsContiguous()) {
    ActiveBackend().Copy({direction, from.data, to.data, from.Size() * kSize});
  } else {
    ActiveBackend().Copy({direction, from.data, to.data, from.cols * kSize,
                          static_cast<size_t>(from.rows), from.stride * kSize, to.stride * kSize});
  }
}

int64 CheckedSize(int32 rows, int32 cols) {
  if (rows < 0 || cols < 0) Fail("a matrix cannot be {} x {}", rows, cols);
  return int64{rows} * cols;
}

}  // namespace

CuBuffer::CuBuffer(size_t bytes) : backend_(&ActiveBackend()), bytes_(bytes) {
  if (bytes > 0) data_ = backend_->Allocate(bytes);
}

CuBuffer::CuBuffer(const CuBuffer &other) : CuBuffer(other.bytes_) {
  if (bytes_ > 0) backend_->Copy({kOnDevice, other.data_, data_, bytes_});
}

CuBuffer::CuBuffer(CuBuffer &&other) noexcept
    : backend_(other.backend_),
      data_(std::exchange(other.data_, nullptr)),
      bytes_(std::exchange(other.bytes_, 0)) {}

CuBuffer &CuBuffer::operator=(CuBuffer other) noexcept {
  std::swap(backend_, other.backend_);
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

CuBuffer::~CuBuffer() {
  if (data_ != nullptr) backend_->Free(data_);
}

void CuBuffer::Upload(const void *from) {
  if (bytes_ > 0) backend_->Copy({kToDevice, from, data_, bytes_});
}

void CuBuffer::Download(void *to) const {
  if (bytes_ > 0) backend_->Copy({kToHost, data_, to, bytes_});
}

CuMatrix::CuMatrix(int32 rows, int32 cols, Init init)
    : elements_(CheckedSize(rows, cols)), rows_(rows), cols_(cols) {
  if (init == Init::kZero) cu::Run(cu::Fill{.out = View()});
}

CuMatrix::CuMatrix(ConstMatrixView host) : CuMatrix(host.rows, host.cols, Init::kUndefined) {
  Upload(host, View());
}

CuMatrix::CuMatrix(CuConstView source) : CuMatrix(source.rows, source.cols, Init::kUndefined) {
  cu::Run(cu::Axpby{.in = source, .out = View()});
}

CuMatrix CuMatrix::ShapeOnly(int32 rows, int32 cols) {
  CuMatrix matrix;
  matrix.rows_ = rows;
  matrix.cols_ = cols;
  return matrix;
}

CuMatrix::CuMatrix(CuMatrix &&other) noexcept
    : elements_(std::move(other.elements_)),
      rows_(std::exchange(other.rows_, 0)),
      cols_(std::exchange(other.cols_, 0)) {}

CuMatrix &CuMatrix::operator=(CuMatrix other) noexcept {
  elements_ = std::move(other.elements_);
  rows_ = other.rows_;
  cols_ = other.cols_;
  return *this;
}

void Upload(ConstMatrixView from, CuView to) { CopyView(kToDevice, from, to); }

void Download(CuConstView from, MatrixView to) { CopyView(kToHost, from, to); }

Matrix ToHost(CuConstView from) {
  Matrix host(from.rows, from.cols, Init::kUndefined);
  Download(from, host);
  return host;
}

HostMirror::HostMirror(CuConstView device)
    : view_{device.data, device.rows, device.cols, device.stride} {
  if (!UsingGpu()) return;
  copy_ = ToHost(device);
  view_ = std::as_const(copy_).View();
}

}  // namespace nnetkit
