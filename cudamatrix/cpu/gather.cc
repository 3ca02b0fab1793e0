// The CPU's kernels that move rows and columns by index.

#include <algorithm>
#include <cstring>

#include "cudamatrix/cpu/kernels.h"
#include "cudamatrix/cpu/product-tiles.h"
#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/gather.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

/// out = beta * out, which is not read if beta is 0.
void ScaleRow(float beta, float *out, int64 cols, Store store) {
  WriteRow(out, cols, store, [=](auto at) { return PlusScaled(Splat(0), beta, at, out); });
}

/// out = alpha * x + beta * out. Meanwhile fetches `next`, which the processor could not foresee.
void AddRow(float alpha, const float *x, const float *next, float beta, float *out, int64 cols,
            Store store) {
  WriteRow(out, cols, store, [=](auto at) {
    hwy::Prefetch(next + at.offset);
    // A plain copy keeps every bit, as cu::Bf16Rows needs.
    return PlusScaled(alpha == 1 ? at.Load(x) : Splat(alpha) * at.Load(x), beta, at, out);
  });
}

void RunCopyRows(const cu::CopyRows &k) {
  const Store store = StoreFor(k.out, k.beta != 0);
  ForRows(k.out.rows, k.out.cols, [&](int64 r) {
    const float *x = k.in.Row(r);
    if (x == nullptr) {
      if (k.beta != 1) ScaleRow(k.beta, k.out.Row(r), k.out.cols, store);
      return;
    }
    const float *next = r + 1 < k.out.rows ? k.in.Row(r + 1) : nullptr;
    AddRow(k.alpha, x, next == nullptr ? x : next, k.beta, k.out.Row(r), k.out.cols, store);
  });
}

void RunMixRows(const cu::MixRows &k) {
  const cu::SparseLines &lines = k.lines;
  const int64 cols = k.out.cols;
  if (lines.NumLines() == 0) return;
  const Store store = StoreFor(k.out, k.beta != 0);
  ForRows(lines.NumLines(), cols * (1 + lines.sources.size / lines.NumLines()), [&](int64 i) {
    float *out = k.out.Row(k.targets.Empty() ? i : k.targets[i]);
    const int32 begin = lines.starts[i];
    const int32 end = lines.starts[i + 1];
    if (begin == end && k.beta != 1) ScaleRow(k.beta, out, cols, store);
    for (int32 j = begin; j < end; ++j) {
      const float *next = k.in.Row(lines.sources[std::min<int64>(j + 1, lines.sources.size - 1)]);
      AddRow(k.alpha * lines.Weight(j), k.in.Row(lines.sources[j]), next, j == begin ? k.beta : 1,
             out, cols, end - begin == 1 ? store : Store::kCached);
    }
  });
}

/// y[i] = in(r, first + indices[i]), or 0 for the index -1. Reads in no order hide the rows' order
/// from the processor, so this fetches the next row itself.
void GatherElements(CuConstView in, int64 r, int64 first, const int32 *indices, int64 count,
                    float *y) {
  const float *x = in.Row(r) + first;
  const float *upcoming = r + 1 < in.rows && first + count <= in.cols ? x + in.stride : y;
  const hn::RebindToSigned<Floats> ints;
  int64 i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hwy::Prefetch(upcoming + i);
    const auto index = hn::LoadU(ints, indices + i);
    const auto is_zero = hn::RebindMask(Floats(), index < hn::Zero(ints));
    const Vec values = hn::GatherIndex(Floats(), x, hn::Max(index, hn::Zero(ints)));
    Whole{i}.Store(hn::IfThenZeroElse(is_zero, values), y);
  }
  for (; i < count; ++i) y[i] = indices[i] < 0 ? 0 : x[indices[i]];
}

void RunMixColumns(const cu::MixColumns &k) {
  const cu::SparseLines lines = k.lines;
  bool is_permutation = lines.weights.Empty() && k.out.cols > 0;
  for (int32 i = 0; i <= k.out.cols; ++i) is_permutation = is_permutation && lines.starts[i] == i;
  if (is_permutation) {
    return ForRows(k.out.rows, k.out.cols, [&](int64 r) {
      GatherElements(k.in, r, 0, lines.sources.data, k.out.cols, k.out.Row(r));
    });
  }
  ForRows(k.out.rows, kLanes * (k.out.cols + lines.sources.size), [&](int64 r) {
    const float *x = k.in.Row(r);
    float *out = k.out.Row(r);
    for (int32 i = 0; i < k.out.cols; ++i) {
      float sum = 0;
      for (int32 j = lines.starts[i]; j < lines.starts[i + 1]; ++j)
        sum += lines.Weight(j) * x[lines.sources[j]];
      out[i] = sum;
    }
  });
}

/// Calls body(input column, output column) for each slice of axis.inner columns that row r
/// gathers. The input column is negative for a slice of zeros.
template <class Body>
HWY_INLINE void ForSlices(const cu::AxisIndices axis, int64 r, int32 in_cols, const Body &body) {
  const int32 *indices = axis.indices.Row(r);
  for (int32 base = 0, to = 0; base < in_cols; base += axis.size * axis.inner) {
    for (int32 i = 0; i < axis.indices.cols; ++i, to += axis.inner) {
      body(indices[i] < 0 ? -1 : base + indices[i] * axis.inner, to);
    }
  }
}

void RunGatherAxis(const cu::GatherAxis &k) {
  const cu::AxisIndices &axis = k.axis;
  ForRows(k.out.rows, k.out.cols, [&](int64 r) {
    const float *x = k.in.Row(r);
    float *y = k.out.Row(r);
    if (axis.inner == 1) {
      for (int64 outer = 0; outer * axis.size < k.in.cols; ++outer) {
        GatherElements(k.in, r, outer * axis.size, axis.indices.Row(r), axis.indices.cols,
                       y + outer * axis.indices.cols);
      }
      return;
    }
    ForSlices(axis, r, k.in.cols, [&](int32 from, int32 to) {
      ForVectors(0, axis.inner,
                 [&](auto at) { at.Store(from < 0 ? Splat(0) : at.Load(x + from), y + to); });
    });
  });
}

void RunScatterAxis(const cu::ScatterAxis &k) {
  const int32 inner = k.axis.inner;
  ForRows(k.in_deriv.rows, int64{k.in_deriv.cols} + k.out_deriv.cols, [&](int64 r) {
    const float *dy = k.out_deriv.Row(r);
    float *dx = k.in_deriv.Row(r);
    std::fill_n(dx, k.in_deriv.cols, 0.0f);
    if (inner == 1) {
      return ForSlices(k.axis, r, k.in_deriv.cols, [=](int32 from, int32 to) {
        if (from >= 0) dx[from] += dy[to];
      });
    }
    ForSlices(k.axis, r, k.in_deriv.cols, [&](int32 from, int32 to) {
      if (from >= 0)
        ForVectors(0, inner,
                   [&](auto at) { at.Store(at.Load(dx + from) + at.Load(dy + to), dx + from); });
    });
  });
}

void RunGatherQuantizedRows(const cu::GatherQuantizedRows &k) {
  const int64 cols = k.out.cols;
  const Store store = StoreFor(k.out, false);
  ForRows(k.out.rows, cols, [&](int64 r) {
    const uint8 *bytes = k.table.Row(k.rows[r]);
    float scale_and_minimum[2];
    std::memcpy(scale_and_minimum, bytes + cols, sizeof scale_and_minimum);
    const Vec scale = Splat(scale_and_minimum[0]);
    const Vec minimum = Splat(scale_and_minimum[1]);
    WriteRow(k.out.Row(r), cols, store, [=](auto at) {
      uint8 lanes[kLanes] = {};
      std::memcpy(lanes, bytes + at.offset, at.count);
      const auto codes = hn::LoadU(hn::Rebind<uint8, Floats>(), lanes);
      const auto wide = hn::PromoteTo(hn::Rebind<int32, Floats>(), codes);
      return hn::MulAdd(hn::ConvertTo(Floats(), wide), scale, minimum);
    });
  });
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {
NNETKIT_DISPATCH(CopyRows)
NNETKIT_DISPATCH(MixRows)
NNETKIT_DISPATCH(MixColumns)
NNETKIT_DISPATCH(GatherAxis)
NNETKIT_DISPATCH(ScatterAxis)
NNETKIT_DISPATCH(GatherQuantizedRows)

void Run(const cu::Transpose &kernel) {
  constexpr int32 kRowsAtOnce = 64;
  Blocks(DivideUp(kernel.in.rows, kRowsAtOnce), int64{kRowsAtOnce} * kernel.in.cols)
      .Run([&](int64, int64 begin, int64 end) {
        for (auto r = static_cast<int32>(begin * kRowsAtOnce); r < end * kRowsAtOnce;
             r += kRowsAtOnce) {
          const int32 count = std::min(kRowsAtOnce, kernel.in.rows - r);
          PackPanel(kernel.in.RowRange(r, count), true, 1, kernel.out.ColRange(r, count));
        }
      });
}
}  // namespace nnetkit::cpu
#endif
