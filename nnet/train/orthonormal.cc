#include "nnet/train/orthonormal.h"

#include <algorithm>

#include "cudamatrix/cu-matrix.h"
#include "cudamatrix/kernels.h"

namespace nnetkit {

void MoveTowardsOrthonormal(BaseFloat scale, CuView matrix) {
  const bool tall = matrix.rows > matrix.cols;
  const int32 rank = std::min(matrix.rows, matrix.cols);
  CuMatrix gram(rank, rank, Init::kUndefined);
  cu::Run(
      cu::MatMul{.a = matrix, .transpose_a = tall, .b = matrix, .transpose_b = !tall, .out = gram});
  CuMatrix squares(rank, 1, Init::kUndefined);
  cu::Run(cu::RowDots{.a = gram, .b = gram, .out = squares});
  CuMatrix factor(rank, rank, Init::kUndefined);
  cu::Run(cu::OrthonormalStep{gram, squares, scale, factor});
  const CuMatrix old(matrix);
  cu::Run(cu::MatMul{.a = tall ? old.View() : factor.View(),
                     .b = tall ? factor.View() : old.View(),
                     .out = matrix});
}

}  // namespace nnetkit
