#pragma once

// The kernels of cudamatrix/kernels/product.h.

#include <algorithm>

#include "cudamatrix/cu-matrix.h"
#include "cudamatrix/cuda/bf16.h"
#include "cudamatrix/cuda/gemm.h"
#include "cudamatrix/cuda/programs/gather.h"

namespace nnetkit::cuda {

/// A row-major matrix is the column-major form of its transpose.
inline Gemm::Operand AsOperand(CuConstView view, bool transposed = false) {
  return {view.data, view.rows > 1 ? view.stride : view.cols, transposed};
}

template <class Device>
void Run(Device &device, const cu::MatMul &k) {
  if (k.out.Empty()) return;
  const int32 depth = k.transpose_a ? k.a.rows : k.a.cols;
  if (depth == 0) {
    if (k.beta == 0) return Run(device, cu::Fill{.out = k.out});
    return Run(device, cu::Axpby{.alpha = k.beta, .in = k.out, .out = k.out});
  }
  // out^T = op(b)^T * op(a)^T.
  device.Multiply({.m = k.out.cols,
                   .n = k.out.rows,
                   .k = depth,
                   .alpha = k.alpha,
                   .a = AsOperand(k.b, k.transpose_b),
                   .b = AsOperand(k.a, k.transpose_a),
                   .beta = k.beta,
                   .c = k.out.data,
                   .c_leading = AsOperand(k.out).leading});
}

/// The one kernel that follows a product. Its input is the sum of up to kMostTerms terms, whose
/// columns alternate in one matrix, and which each have a row map.
struct Completion {
  static constexpr int32 kMostTerms = 8;

  MappedRows terms[kMostTerms];
  int32 num_terms = 1;
  cu::Epilogue epilogue;
  CuView out;
};

NNETKIT_PORTABLE inline void Apply(const Completion &k, At at) {
  const cu::Epilogue &e = k.epilogue;
  const Quad addend = e.addend.matrix.Empty() ? Quad{} : e.addend_scale * at.Load(e.addend);
  Quad y{};
  if (k.num_terms == 1) {
    y = at.Load(k.terms[0]);
  } else {
    for (int32 t = 0; t < k.num_terms; ++t) {
      const float *row = k.terms[t].Row(at.row);
      if (row != nullptr) y = y + at.Collect([&](int32 col) { return row[col * k.num_terms + t]; });
    }
  }
  y = y + at.LoadOr(e.bias, 0);
  if (e.relu) y = Each([](float x) { return Relu(x); }, y);
  at.Store(y * at.LoadOr(e.scale, 1) + at.LoadOr(e.offset, 0) + addend, k.out);
}

/// Whether BLAS can read the input as it is.
inline bool IsPlain(const cu::Product &k) {
  return k.taps.size() == 1 && k.taps[0].rows.Empty() && !k.taps[0].matrix.RepeatsRows();
}

/// Whether to multiply every row of the taps' one source by each tap's weights, and apply the row
/// maps to the products. That moves less data when the output is the narrow side.
inline bool MultipliesFirst(const cu::Product &k) {
  if (k.taps.empty() || std::ssize(k.taps) > Completion::kMostTerms || !k.weights.IsContiguous())
    return false;
  const CuConstView source = k.taps[0].matrix;
  const auto reads_source = [&](const MappedRows &tap) {
    const CuConstView &m = tap.matrix;
    return m.data == source.data && m.rows == source.rows && m.cols == source.cols &&
           m.stride == source.stride;
  };
  if (source.Empty() || source.RepeatsRows() || IsPlain(k)) return false;
  if (!std::all_of(k.taps.begin(), k.taps.end(), reads_source)) return false;
  // For each tap, in multiply-adds. An H100's data sheet allows about 40 for each float it moves.
  constexpr double kMove = 40;
  const double rows = k.out.rows;
  const double cols = k.out.cols;
  const double before = source.rows * (source.cols * cols) + kMove * cols * (source.rows + rows);
  const double after = rows * (source.cols * cols) + kMove * source.cols * 2 * rows;
  return before < after;
}

template <class Device>
void MultiplyThenGather(Device &device, const cu::Product &k) {
  const CuConstView source = k.taps[0].matrix;
  // With each of their rows cut at the taps, the weights are those of all taps, alternating.
  const CuConstView weights = k.weights.Reshaped(source.cols);
  CuMatrix products(source.rows, weights.rows, Init::kUndefined);
  Run(device, cu::MatMul{.a = source, .b = weights, .transpose_b = true, .out = products});
  Completion completion{
      .num_terms = static_cast<int32>(k.taps.size()), .epilogue = k.epilogue, .out = k.out};
  for (size_t t = 0; t < k.taps.size(); ++t) completion.terms[t] = {products, k.taps[t].rows};
  MapQuads(device, k.out, completion);
}

/// Lays up to kMostTaps taps side by side, as floats or as bfloat16.
template <class T>
struct SpliceCell {
  static constexpr int32 kMostTaps = 32;

  struct Tap {
    MappedRows in;
    int32 first_col;
    int32 first_quad;
  };

  Tap taps[kMostTaps];
  int32 num_taps;
  View<T, DeviceMemory> out;

  NNETKIT_PORTABLE void operator()(int32 row, int32 quad) const {
    int32 t = 0;
    while (t + 1 < num_taps && taps[t + 1].first_quad <= quad) ++t;
    const At from = At::QuadOf(row, quad - taps[t].first_quad, taps[t].in.matrix.cols);
    const At to = from.Shifted(taps[t].first_col);
    const Quad values = from.Load(taps[t].in);
    if constexpr (std::is_same_v<T, float>) {
      to.Store(values, out);
    } else {
      to.ForEach([&](int32 i) { out(row, to.col + i) = ToBf16(values.lanes[i]); });
    }
  }
};

template <class T, class Device>
CuArray<T> Splice(Device &device, const cu::Product &k) {
  const int32 rows = k.out.rows;
  const int32 cols = k.weights.cols;
  CuArray<T> spliced(int64{rows} * cols);
  SpliceCell<T> cell{.out = {spliced.View().data, rows, cols, cols}};
  int32 col = 0;
  int32 quad = 0;
  for (const MappedRows &tap : k.taps) {
    cell.taps[cell.num_taps++] = {tap, col, quad};
    col += tap.matrix.cols;
    quad += NumQuads(tap.matrix.cols);
    if (cell.num_taps < cell.kMostTaps && &tap != &k.taps.back()) continue;
    MapCells(device, rows, quad, cell);
    cell.num_taps = quad = 0;
  }
  return spliced;
}

/// out = [tap 0, tap 1, ...] * weights^T + beta * out.
template <class Device>
void MultiplyTaps(Device &device, const cu::Product &k, float beta, CuView out) {
  const auto multiply = [&](CuConstView in) {
    Run(device, cu::MatMul{.a = in, .b = k.weights, .transpose_b = true, .beta = beta, .out = out});
  };
  if (IsPlain(k)) return multiply(k.taps[0].matrix);
  const int32 depth = k.weights.cols;
  const auto *bf16 = dynamic_cast<const Bf16Weights *>(k.prepared);
  if (bf16 == nullptr || depth == 0) {
    const CuVector spliced = Splice<float>(device, k);
    return multiply({spliced.View().data, out.rows, depth, depth});
  }
  const CuArray<uint16_t> spliced = Splice<uint16_t>(device, k);
  device.Multiply({.m = out.cols,
                   .n = out.rows,
                   .k = depth,
                   .a = {bf16->values.View().data, depth, true},
                   .b = {spliced.View().data, depth},
                   .beta = beta,
                   .c = out.data,
                   .c_leading = AsOperand(out).leading,
                   .bf16_operands = true});
}

template <class Device>
void GatherThenMultiply(Device &device, const cu::Product &k) {
  CuView out = k.out;
  float beta = 0;
  cu::Epilogue e = k.epilogue;
  CuMatrix product;
  if (!e.addend.matrix.Empty() && e.addend.matrix.data == k.out.data) {
    if (e.relu || !e.scale.Empty()) {
      product = CuMatrix(k.out.rows, k.out.cols, Init::kUndefined);
      out = product;
    } else {
      beta = e.addend_scale;
      e.addend = {};
    }
  }
  MultiplyTaps(device, k, beta, out);
  if (e.bias.Empty() && !e.relu && e.scale.Empty() && e.offset.Empty() && e.addend.matrix.Empty())
    return;
  MapQuads(device, k.out, Completion{.terms = {{out}}, .epilogue = e, .out = k.out});
}

template <class Device>
void Run(Device &device, const cu::Product &k) {
  if (k.out.Empty()) return;
  if (MultipliesFirst(k)) {
    MultiplyThenGather(device, k);
  } else {
    GatherThenMultiply(device, k);
  }
}

}  // namespace nnetkit::cuda
