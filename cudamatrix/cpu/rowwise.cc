// Softmax, normalization and row products on the CPU.

#include <cmath>

#include "cudamatrix/cpu/kernels.h"
#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/rowwise.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/folds-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

void RunSoftmax(const cu::Softmax &k) {
  const int64 cols = k.in.cols;
  const Store store = StoreFor(k.out, !k.log || k.out.data == k.in.data);
  ForRows(k.in.rows, kExpCost * cols, [&](int64 r) {
    const float *x = k.in.Row(r);
    float *y = k.out.Row(r);
    const Vec max =
        Splat(static_cast<float>(FoldRow<Maximum>(cols, [=](auto at) { return at.Load(x); })));
    const double sum = FoldRow<Sum>(cols, [=, keep = !k.log](auto at) {
      const Vec exp = ExpOf(at.Load(x) - max);
      if (keep) at.Store(exp, y);
      return exp;
    });
    if (k.log) {
      const Vec log_sum = Splat(static_cast<float>(std::log(sum)));
      WriteRow(y, cols, store, [=](auto at) { return at.Load(x) - max - log_sum; });
    } else {
      const Vec scale = Splat(static_cast<float>(1 / sum));
      WriteRow(y, cols, store, [=](auto at) { return at.Load(y) * scale; });
    }
  });
}

void RunDiffSoftmax(const cu::DiffSoftmax &k) {
  const int64 cols = k.in_deriv.cols;
  const Store store = StoreFor(k.in_deriv, k.in_deriv.data == k.out_deriv.data);
  ForRows(k.in_deriv.rows, kExpCost * cols, [&](int64 r) {
    const float *y = k.out_value.Row(r);
    const float *dy = k.out_deriv.Row(r);
    float *dx = k.in_deriv.Row(r);
    if (k.log) {
      const Vec sum =
          Splat(static_cast<float>(FoldRow<Sum>(cols, [=](auto at) { return at.Load(dy); })));
      WriteRow(dx, cols, store,
               [=](auto at) { return hn::NegMulAdd(ExpOf(at.Load(y)), sum, at.Load(dy)); });
    } else {
      const Vec dot = Splat(static_cast<float>(Dot(y, dy, cols)));
      WriteRow(dx, cols, store, [=](auto at) { return at.Load(y) * (at.Load(dy) - dot); });
    }
  });
}

void RunNormalize(const cu::Normalize &k) {
  const int64 dim = k.options.block_dim;
  const Store store = StoreFor(k.out, k.out.data == k.in.data);
  ForRows(k.in.rows, k.in.cols, [&](int64 r) {
    for (int64 block = 0; block * dim < k.in.cols; ++block) {
      const float *x = &k.in(r, block * dim);
      float *y = &k.out(r, block * k.options.OutputBlockDim());
      const cu::BlockNorm norm(k.options, static_cast<float>(Dot(x, x, dim)));
      WriteRow(y, dim, store,
               [x, scale = Splat(norm.Scale())](auto at) { return at.Load(x) * scale; });
      if (k.options.add_log_stddev) y[dim] = norm.LogStddev();
    }
  });
}

void RunDiffNormalize(const cu::DiffNormalize &k) {
  const int64 dim = k.options.block_dim;
  const Store store = StoreFor(k.in_deriv, k.in_deriv.data == k.out_deriv.data);
  ForRows(k.in_deriv.rows, k.in_deriv.cols, [&](int64 r) {
    for (int64 block = 0; block * dim < k.in_deriv.cols; ++block) {
      const float *x = &k.in_value(r, block * dim);
      const float *dy = &k.out_deriv(r, block * k.options.OutputBlockDim());
      const auto dot = static_cast<float>(Dot(x, dy, dim));
      const cu::BlockNorm norm(k.options, static_cast<float>(Dot(x, x, dim)));
      const Vec scale = Splat(norm.Scale());
      const Vec slope = Splat(norm.Slope(dot, k.options.add_log_stddev ? dy[dim] : 0));
      WriteRow(&k.in_deriv(r, block * dim), dim, store,
               [=](auto at) { return hn::MulAdd(at.Load(x), slope, at.Load(dy) * scale); });
    }
  });
}

void RunRowDots(const cu::RowDots &k) {
  ForRows(k.a.rows, k.a.cols, [&](int64 r) {
    const auto dot = static_cast<float>(k.alpha * Dot(k.a.Row(r), k.b.Row(r), k.a.cols));
    k.out(r, 0) = k.beta == 0 ? dot : dot + k.beta * k.out(r, 0);
  });
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {
NNETKIT_DISPATCH(Softmax)
NNETKIT_DISPATCH(DiffSoftmax)
NNETKIT_DISPATCH(Normalize)
NNETKIT_DISPATCH(DiffNormalize)
NNETKIT_DISPATCH(RowDots)
}  // namespace nnetkit::cpu
#endif
