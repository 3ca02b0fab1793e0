// Runs a RowMix through the kernel MixRows.

#include "nnet/components/row-mix.h"

#include "cudamatrix/kernels.h"

namespace nnetkit {

void RowMix::Apply(CuConstView in, CuView out) const {
  cu::Run(cu::MixRows{.in = in, .lines = CuSparse(out.rows, terms_).View(), .out = out});
}

std::vector<int32> RowMix::AddTo(CuConstView in, CuView out) const {
  if (Empty()) return {};
  const SparseMap map(terms_);
  cu::Run(cu::MixRows{1, in, CuSparse(map).View(), CuArray<int32>(map.lines), 1, out});
  return map.lines;
}

void RowMix::ApplyTransposed(CuConstView out_deriv, CuView in_deriv) const {
  const CuSparse lines = CuSparse::Transposed(in_deriv.rows, terms_);
  cu::Run(cu::MixRows{.in = out_deriv, .lines = lines.View(), .out = in_deriv});
}

}  // namespace nnetkit
