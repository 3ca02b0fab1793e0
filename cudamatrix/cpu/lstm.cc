// The LSTM cell on the CPU.

#include <algorithm>

#include "cudamatrix/cpu/kernels.h"
#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/lstm.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

using enum cu::LstmBlock;

/// One vector of cells, forward.
struct Cells {
  template <class At>
  HWY_INLINE Cells(CuConstView peepholes, const float *in, bool has_masks, At at) {
    const int64 cells = peepholes.cols;
    const auto mask = [&](int64 n) { return Splat(has_masks ? in[kMasks * cells + n] : 1); };
    const auto block = [&](cu::LstmBlock b) { return at.Load(in + b * cells); };
    m_i = mask(0);
    m_f = mask(1);
    m_o = mask(2);
    w_i = at.Load(peepholes.Row(0));
    w_f = at.Load(peepholes.Row(1));
    w_o = at.Load(peepholes.Row(2));
    c_prev = block(kPreviousCell);
    i = SigmoidOf(hn::MulAdd(w_i, c_prev, block(kInputGate)));
    f = SigmoidOf(hn::MulAdd(w_f, c_prev, block(kForgetGate)));
    g = TanhOf(block(kCandidate));
    c = hn::MulAdd(m_f * f, c_prev, m_i * i * g);
    o = SigmoidOf(hn::MulAdd(w_o, c, block(kOutputGate)));
    tanh_c = TanhOf(c);
  }

  Vec m_i, m_f, m_o, w_i, w_f, w_o, c_prev, i, f, g, c, o, tanh_c;
};

HWY_FLATTEN void RunLstmCell(const cu::LstmCell &k) {
  const int64 cells = k.peepholes.cols;
  const bool has_masks = k.in.cols > kMasks * cells;
  ForRows(k.in.rows, kExpCost * k.in.cols, [&](int64 r) {
    const float *in = k.in.Row(r);
    const float *next = k.in.Row(std::min<int64>(r + 1, k.in.rows - 1));
    float *out = k.out.Row(r);
    // Two loops, since in one each vector's second half would wait for its first.
    ForVectors(0, cells, [&](auto at) {
      for (int64 b = 0; b < 3; ++b) hwy::Prefetch(next + 3 * at.offset + b * kLanes);
      at.Store(Cells(k.peepholes, in, has_masks, at).c, out);
    });
    const Vec mask = Splat(has_masks ? in[kMasks * cells + 2] : 1);
    ForVectors(0, cells, [&](auto at) {
      for (int64 b = 0; b < 2; ++b) hwy::Prefetch(next + 3 * cells + 2 * at.offset + b * kLanes);
      const Vec c = at.Load(out);
      const Vec gate =
          hn::MulAdd(at.Load(k.peepholes.Row(2)), c, at.Load(in + kOutputGate * cells));
      at.Store(mask * SigmoidOf(gate) * TanhOf(c), out + cells);
    });
  });
}

void RunDiffLstmCell(const cu::DiffLstmCell &k) {
  const int64 cells = k.peepholes.cols;
  const int64 cols = k.in_deriv.cols;
  ForRows(k.in_deriv.rows, kExpCost * cols, [&](int64 r) {
    const float *dy = k.out_deriv.Row(r);
    float *dx = k.in_deriv.Row(r);
    ForVectors(0, cells, [&](auto at) {
      const Cells x(k.peepholes, k.in_value.Row(r), cols > kMasks * cells, at);
      const Vec dm = at.Load(dy + cells) * x.m_o;
      const Vec d_o = dm * x.tanh_c * SigmoidSlope(x.o);
      const Vec dc = at.Load(dy) + dm * x.o * TanhSlope(x.tanh_c) + d_o * x.w_o;
      const Vec di = dc * x.m_i * x.g * SigmoidSlope(x.i);
      const Vec df = dc * x.m_f * x.c_prev * SigmoidSlope(x.f);
      at.Store(di, dx + kInputGate * cells);
      at.Store(df, dx + kForgetGate * cells);
      at.Store(dc * x.m_i * x.i * TanhSlope(x.g), dx + kCandidate * cells);
      at.Store(d_o, dx + kOutputGate * cells);
      at.Store(dc * x.m_f * x.f + di * x.w_i + df * x.w_f, dx + kPreviousCell * cells);
    });
    std::fill(dx + kMasks * cells, dx + cols, 0.0f);
  });
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {
NNETKIT_DISPATCH(LstmCell)
NNETKIT_DISPATCH(DiffLstmCell)
}  // namespace nnetkit::cpu
#endif
