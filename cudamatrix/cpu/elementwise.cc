// The CPU's elementwise kernels.

#include "cudamatrix/cpu/kernels.h"
#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/elementwise.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

/// Sets each vector of `out` to f(the vectors of `in` at the same place).
template <class F, class... Views>
void Map(CuView out, int64 cost, const F &f, Views... in) {
  const Store store = StoreFor(out, (... || (in.data == out.data)));
  const auto write = [&](int64 count, float *to, const auto *...from) {
    WriteRow(to, count, store, [=]([[maybe_unused]] auto at) { return f(at.Load(from)...); });
  };
  // Matrices without gaps are cut afresh, since their rows may be very short or very long.
  constexpr int64 kPiece = 4096;
  const bool flat = (out.IsContiguous() && ... && in.IsContiguous());
  const int64 width = flat ? kPiece : out.cols;
  const int64 size = out.Size();
  if (size == 0) return;
  ForRows(DivideUp(size, width), cost * width, [&](int64 r) {
    const auto start = [&](auto view) { return flat ? view.data + r * kPiece : view.Row(r); };
    write(std::min(width, size - r * width), start(out), start(in)...);
  });
}

void RunFill(const cu::Fill &k) {
  Map(k.out, 1, [value = k.value] { return Splat(value); });
}

void RunAxpby(const cu::Axpby &k) {
  const float alpha = k.alpha;
  const float beta = k.beta;
  if (beta == 0) {
    Map(
        k.out, 1, [=](Vec x) { return alpha == 1 ? x : Splat(alpha) * x; }, k.in);
  } else {
    const auto f = [=](Vec x, Vec y) { return hn::MulAdd(Splat(alpha), x, Splat(beta) * y); };
    Map(k.out, 1, f, k.in, k.out);
  }
}

void RunMultiply(const cu::Multiply &k) {
  const float beta = k.beta;
  const bool scales_rows = k.b.cols == 1;
  const Store store =
      StoreFor(k.out, beta != 0 || k.out.data == k.a.data || k.out.data == k.b.data);
  ForRows(k.out.rows, k.out.cols, [&](int64 r) {
    const float *a = k.a.Row(r);
    const float *b = k.b.Row(r);
    float *out = k.out.Row(r);
    WriteRow(out, k.out.cols, store, [=](auto at) {
      return PlusScaled(at.Load(a) * (scales_rows ? Splat(*b) : at.Load(b)), beta, at, out);
    });
  });
}

void RunActivate(const cu::Activate &k) {
  const auto map = [&](int64 cost, const auto &f) { Map(k.out, cost, f, k.in); };
  switch (k.function) {
    case cu::Activation::kRelu:
      return map(1, [&](Vec x) { return hn::IfThenZeroElse(x < Splat(0), x); });
    case cu::Activation::kSigmoid:
      return map(kExpCost, [&](Vec x) { return SigmoidOf(x); });
    case cu::Activation::kTanh:
      return map(kExpCost, [&](Vec x) { return TanhOf(x); });
    case cu::Activation::kExp:
      return map(kExpCost, [&](Vec x) { return ExpOf(x); });
  }
}

void RunDiffActivate(const cu::DiffActivate &k) {
  const auto map = [&](const auto &f) { Map(k.in_deriv, 1, f, k.out_value, k.out_deriv); };
  switch (k.function) {
    case cu::Activation::kRelu:
      return map([&](Vec y, Vec dy) { return hn::IfThenElseZero(y > Splat(0), dy); });
    case cu::Activation::kSigmoid:
      return map([&](Vec y, Vec dy) { return dy * SigmoidSlope(y); });
    case cu::Activation::kTanh:
      return map([&](Vec y, Vec dy) { return dy * TanhSlope(y); });
    case cu::Activation::kExp:
      return map([&](Vec y, Vec dy) { return dy * y; });
  }
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {
NNETKIT_DISPATCH(Fill)
NNETKIT_DISPATCH(Axpby)
NNETKIT_DISPATCH(Multiply)
NNETKIT_DISPATCH(Activate)
NNETKIT_DISPATCH(DiffActivate)
}  // namespace nnetkit::cpu
#endif
