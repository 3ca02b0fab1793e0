#pragma once

// A general matrix product, which is all that is asked of cuBLAS.

#include "cudamatrix/cu-view.h"

namespace nnetkit::cuda {

/// c = alpha * op(a) * op(b) + beta * c in BLAS's terms: column-major, with op(a) m x k and op(b)
/// k x n. No size is 0, and each leading dimension is at least its matrix's number of rows.
struct Gemm {
  struct Operand {
    const void *data = nullptr;
    int64 leading = 0;
    bool transposed = false;
  };

  int64 m = 0;
  int64 n = 0;
  int64 k = 0;
  float alpha = 1;
  Operand a;
  Operand b;
  float beta = 0;
  float *c = nullptr;
  int64 c_leading = 0;
  bool bf16_operands = false;  ///< Else a and b are floats, as c always is.
};

}  // namespace nnetkit::cuda
