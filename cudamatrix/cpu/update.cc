// The optimiser's kernels on the CPU.

#include "cudamatrix/cpu/kernels.h"
#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/update.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

void RunProposeChanges(const cu::ProposeChanges &kernel) {
  ForRows(kernel.runs.size, kExpCost * cu::ParameterRun::kMaxSize, [k = kernel](int64 i) {
    const cu::ParameterRun run = k.runs[i];
    const Vec rate = Splat(k.Rate(run));
    const Vec decay = Splat(k.Decay(run));
    Vec squares = Splat(0);
    ForVectors(0, run.size, [&](auto at) {
      const auto stored = [&](Vec average, float *to)
                              HWY_ATTR { return at.Store(average, to), average; };
      const Vec g = Splat(k.gradient_scale) * at.Load(run.gradient);
      const Vec pull = decay * at.Load(run.value);
      Vec change = hn::MulSub(rate, g, pull);
      if (k.rule == cu::UpdateRule::kAdam) {
        const Vec m = at.Load(run.mean);
        const Vec v = at.Load(run.square);
        const Vec mean = stored(hn::MulAdd(Splat(1 - k.momentum), g - m, m), run.mean);
        const Vec square = stored(hn::MulAdd(Splat(1 - k.beta2), g * g - v, v), run.square);
        change =
            hn::MulSub(rate * Splat(k.unbias), mean / (hn::Sqrt(square) + Splat(k.epsilon)), pull);
      } else if (k.rule == cu::UpdateRule::kSgd) {
        const Vec mean = hn::MulAdd(Splat(k.momentum), at.Load(run.mean), g);
        change = hn::MulSub(rate, stored(mean, run.mean), pull);
      } else if (run.mean != nullptr) {
        const Vec mean = hn::MulAdd(Splat(k.momentum), at.Load(run.mean), change);
        change = Splat(1 - k.momentum) * stored(mean, run.mean);
      }
      change = at.Pad(stored(change, run.gradient), 0);
      squares = hn::MulAdd(change, change, squares);
    });
    k.squares[i] = hn::GetLane(hn::SumOfLanes(Floats(), squares));
  });
}

void RunApplyChanges(const cu::ApplyChanges &k) {
  ForRows(k.runs.size, int64{2} * cu::ParameterRun::kMaxSize, [&](int64 r) {
    const cu::ParameterRun run = k.runs[r];
    if (!(k.factors[run.group] >= 0)) {
      for (int32 i = 0; i < run.size; ++i) k(static_cast<int32>(r), i);
      return;
    }
    const Vec factor = Splat(k.scale * k.factors[run.group]);
    ForVectors(0, run.size, [&](auto at) {
      at.Store(hn::MulAdd(factor, at.Load(run.gradient), at.Load(run.value)), run.value);
      at.Store(Splat(0), run.gradient);
    });
  });
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {
NNETKIT_DISPATCH(ProposeChanges)
NNETKIT_DISPATCH(ApplyChanges)
}  // namespace nnetkit::cpu
#endif
