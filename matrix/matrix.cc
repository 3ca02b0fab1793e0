#include "matrix/matrix.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "matrix/error.h"

namespace nnetkit {
namespace {

/// Page faults are most of the cost of filling a large new matrix. The advice covers all of
/// malloc's mapping, since one that is split could no longer be remapped by realloc.
void PreferHugePages(void *block, size_t bytes) {
  constexpr size_t kLeastBytes = 32 << 20;
  if (bytes < kLeastBytes) return;
  const size_t lead = reinterpret_cast<uintptr_t>(block) % getpagesize();
  madvise(static_cast<char *>(block) - lead, lead + malloc_usable_size(block), MADV_HUGEPAGE);
}

}  // namespace

Matrix::Matrix(int32 rows, int32 cols, Init init) : cols_(cols) {
  ResizeRows(rows);
  if (init == Init::kZero) std::fill_n(data_.get(), View().Size(), 0.0f);
}

Matrix::Matrix(ConstMatrixView source) : Matrix(source.rows, source.cols, Init::kUndefined) {
  CopyMatrix(source, View());
}

void Matrix::ResizeRows(int32 rows) {
  if (rows < 0 || cols_ < 0) Fail("a matrix cannot be {} x {}", rows, cols_);
  const size_t bytes = sizeof(BaseFloat) * rows * cols_;
  if (bytes == 0) {
    data_.reset();
  } else {
    BaseFloat *old = data_.release();
    auto *resized = static_cast<BaseFloat *>(std::realloc(old, bytes));
    data_.reset(resized == nullptr ? old : resized);
    if (resized == nullptr)
      throw OutOfMemory(fmt::format("out of memory for a {} x {} matrix", rows, cols_));
    PreferHugePages(resized, bytes);
  }
  rows_ = rows;
}

void Matrix::Free::operator()(BaseFloat *data) const { std::free(data); }

void CopyMatrix(ConstMatrixView from, MatrixView to) {
  if (from.rows != to.rows || from.cols != to.cols) {
    Fail("cannot copy a {} x {} matrix to a {} x {} one", from.rows, from.cols, to.rows, to.cols);
  }
  if (from.Empty()) return;
  for (int32 r = 0; r < from.rows; ++r) std::copy_n(from.Row(r), from.cols, to.Row(r));
}

}  // namespace nnetkit
