// The recursions of sequence training on the CPU.

#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "cudamatrix/cpu/kernels.h"
#include "cudamatrix/cpu/targets.h"
#include "cudamatrix/cu-matrix.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/paths.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

/// One value for each sequence of a group, in one or two vectors.
template <int32 kVectors>
struct Lanes {
  static constexpr int64 kSize = kVectors * kLanes;

  HWY_INLINE static Lanes Of(float value) { return {Splat(value), Splat(value)}; }
  /// Item `i` of an array of Lanes.
  HWY_INLINE static Lanes At(const float *array, int64 i) {
    const float *first = array + i * kSize;
    return {hn::Load(Floats(), first), hn::Load(Floats(), first + kSize - kLanes)};
  }
  HWY_INLINE void Put(float *array, int64 i) const {
    hn::Store(low, Floats(), array + i * kSize);
    if (kVectors == 2) hn::Store(high, Floats(), array + i * kSize + kLanes);
  }
  HWY_INLINE Lanes operator+(Lanes b) const { return {low + b.low, high + b.high}; }
  HWY_INLINE Lanes operator*(Lanes b) const { return {low * b.low, high * b.high}; }
  HWY_INLINE Lanes Inverse() const { return {Splat(1) / low, Splat(1) / high}; }
  HWY_INLINE Lanes PlusProduct(Lanes a, Lanes b) const {
    return {hn::MulAdd(a.low, b.low, low), hn::MulAdd(a.high, b.high, high)};
  }

  Vec low;
  Vec high;  ///< With one vector it is never stored, so the compiler drops its arithmetic.
};

/// Runs SumLeakyHmm for a group of sequences, one in each lane, so that an arc costs a single
/// access to memory for all of them. No lane's result depends on the others. A lane whose sequence
/// has ended goes on with scores of 0, and has no derivative.
template <int32 kVectors>
class LeakyHmmGroup {
  using L = Lanes<kVectors>;

 public:
  /// `members` are sequences, the longest first.
  LeakyHmmGroup(const cu::SumLeakyHmm &kernel, std::span<const int32> members)
      : k_(kernel),
        members_(members),
        states_(static_cast<int32>(kernel.hmm.initial.size)),
        columns_(kernel.scores.cols),
        frames_(RowsOf(0).Size()),
        kept_(kernel.posteriors.Empty() ? 2 : frames_ + 1),
        alphas_(int64{kept_} * states_ * L::kSize),
        emissions_(int64{kept_} * columns_ * L::kSize),
        sums_(frames_ * L::kSize) {}

  void Run() {
    for (int32 s = 0; s < states_; ++s) L::Of((1 + k_.leak) * k_.hmm.initial[s]).Put(Alpha(0), s);
    for (int32 t = 0; t < frames_; ++t) {
      LoadEmissions(t);
      Advance(t);
    }
    for (size_t lane = 0; lane < members_.size(); ++lane) {
      double total = std::log1p(k_.leak);
      for (int32 t = 0; t < RowsOf(lane).Size(); ++t) {
        total += std::log(sums_.View()[t * L::kSize + static_cast<int64>(lane)]);
      }
      k_.totals[members_[lane]] = total;
    }
    if (!k_.posteriors.Empty()) Backward();
  }

 private:
  IndexRange RowsOf(size_t lane) const { return k_.sequences[members_[lane]]; }
  bool IsLive(size_t lane, int32 t) const {
    return lane < members_.size() && t < RowsOf(lane).Size();
  }
  float *Alpha(int32 t) { return alphas_.View().data + t % kept_ * L::kSize * states_; }
  float *Emissions(int32 t) { return emissions_.View().data + t % kept_ * L::kSize * columns_; }

  /// Calls move(lane, first, end) for stretches of columns whose lanes stay in the nearest cache.
  template <class Move>
  void Transposing(int32 t, const Move &move) const {
    constexpr int32 kStretch = 128;
    for (int32 first = 0; first < columns_; first += kStretch) {
      for (size_t lane = 0; IsLive(lane, t); ++lane) {
        move(lane, first, std::min(first + kStretch, columns_));
      }
    }
  }

  void LoadEmissions(int32 t) {
    float *x = Emissions(t);
    if (!IsLive(L::kSize - 1, t)) std::fill_n(x, columns_ * L::kSize, 0.0f);
    Transposing(t, [&](size_t lane, int32 first, int32 end) {
      const float *row = k_.scores.Row(RowsOf(lane).begin + t);
      for (int32 c = first; c < end; ++c) x[c * L::kSize + lane] = row[c];
    });
    const Vec limit = Splat(cu::SumLeakyHmm::kScoreLimit);
    for (int64 i = 0; i < columns_ * L::kSize; i += kLanes) {
      const Vec score = hn::Load(Floats(), x + i);
      const Vec exp = hn::Exp(Floats(), hn::Clamp(score, hn::Neg(limit), limit));
      hn::Store(hn::IfThenElse(hn::IsNaN(score), score, exp), Floats(), x + i);
    }
  }

  void Advance(int32 t) {
    const float *alpha = Alpha(t);
    const float *x = Emissions(t);
    float *next = Alpha(t + 1);
    std::fill_n(next, states_ * L::kSize, 0.0f);
    L total = L::Of(0);
    const cu::LeakyHmm::Source *source = k_.hmm.sources.data;
    for (const auto bundle : std::span(k_.hmm.bundles.data, k_.hmm.bundles.size)) {
      L sum = L::Of(0);
      for (const auto *end = source + bundle.size; source != end; ++source) {
        sum = sum.PlusProduct(L::Of(source->weight), L::At(alpha, source->from));
      }
      const L emission = L::At(x, bundle.column);
      L::At(next, bundle.to).PlusProduct(sum, emission).Put(next, bundle.to);
      total = total.PlusProduct(sum, emission);
    }
    total.Put(sums_.View().data, t);
    const L inverse = total.Inverse();
    const float leak = k_.leak;
    const float *initial = k_.hmm.initial.data;
    for (int32 s = 0; s < states_; ++s) {
      L::Of(leak * initial[s]).PlusProduct(L::At(next, s), inverse).Put(next, s);
    }
  }

  void Backward() {
    CuVector scratch((int64{2} * states_ + columns_ + 1) * L::kSize);
    float *beta = scratch.View().data;  // The derivative of the total, by a[t + 1].
    float *earlier = beta + states_ * L::kSize;
    float *occupancy = earlier + states_ * L::kSize;
    float *ending = occupancy + columns_ * L::kSize;
    std::fill_n(beta, scratch.Size(), 0.0f);
    for (int32 t = frames_ - 1; t >= 0; --t, std::swap(beta, earlier)) {
      for (size_t lane = 0; lane < L::kSize; ++lane) {
        ending[lane] = IsLive(lane, t) && !IsLive(lane, t + 1) ? 1 : 0;
      }
      UndoLeak(t, L::At(ending, 0), beta, earlier);
      Retreat(t, beta, earlier, occupancy);
      Transposing(t, [&, scale = k_.scale](size_t lane, int32 first, int32 end) {
        float *row = k_.posteriors.Row(RowsOf(lane).begin + t);
        for (int32 c = first; c < end; ++c) row[c] = scale * occupancy[c * L::kSize + lane];
      });
    }
  }

  /// Turns `beta` into the derivative by m[t + 1], and clears `earlier`. In a lane that ends here,
  /// that is 1 / sum(m[t + 1]) for all states.
  void UndoLeak(int32 t, L ending, float *beta, float *earlier) {
    const float *initial = k_.hmm.initial.data;
    L leaked = L::Of(0);
    for (int32 s = 0; s < states_; ++s) {
      leaked = leaked.PlusProduct(L::Of(initial[s]), L::At(beta, s));
    }
    const L shared = ending.PlusProduct(L::Of(k_.leak), leaked);
    const L inverse = L::At(sums_.View().data, t).Inverse();
    for (int32 s = 0; s < states_; ++s) {
      ((L::At(beta, s) + shared) * inverse).Put(beta, s);
      L::Of(0).Put(earlier, s);
    }
  }

  void Retreat(int32 t, const float *beta, float *earlier, float *occupancy) {
    const float *alpha = Alpha(t);
    const float *x = Emissions(t);
    std::fill_n(occupancy, columns_ * L::kSize, 0.0f);
    const cu::LeakyHmm::Source *source = k_.hmm.sources.data;
    for (const auto bundle : std::span(k_.hmm.bundles.data, k_.hmm.bundles.size)) {
      const L after = L::At(beta, bundle.to) * L::At(x, bundle.column);
      L before = L::Of(0);
      for (const auto *end = source + bundle.size; source != end; ++source) {
        const int32 from = source->from;
        const L weight = L::Of(source->weight);
        before = before.PlusProduct(weight, L::At(alpha, from));
        L::At(earlier, from).PlusProduct(weight, after).Put(earlier, from);
      }
      L::At(occupancy, bundle.column).PlusProduct(before, after).Put(occupancy, bundle.column);
    }
  }

  const cu::SumLeakyHmm &k_;
  std::span<const int32> members_;
  int32 states_;
  int32 columns_;
  int32 frames_;
  int32 kept_;  ///< Frames of alphas and emissions: all, if there is a backward pass.
  CuVector alphas_;
  CuVector emissions_;
  CuVector sums_;  ///< sum(m[t + 1])
};

void RunSumLeakyHmm(const cu::SumLeakyHmm &k) {
  std::vector<int32> order(k.sequences.size);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int32 a, int32 b) { return k.sequences[a].Size() > k.sequences[b].Size(); });
  // A group fills a cache line, unless that would leave threads idle.
  constexpr int64 kLine = 64 / sizeof(float);
  const int64 count = std::ssize(order);
  const int64 width = kLanes < kLine && count > kLanes * NumThreads() ? 2 * kLanes : kLanes;
  ParallelFor(DivideUp(count, width), [&](int64 i) {
    const auto members = std::span(order).subspan(i * width, std::min(width, count - i * width));
    if (std::ssize(members) > kLanes) return LeakyHmmGroup<2>(k, members).Run();
    LeakyHmmGroup<1>(k, members).Run();
  });
}

void RunFinishMmiDeriv(const cu::FinishMmiDeriv &k) {
  const Vec limit = Splat(cu::SumLeakyHmm::kScoreLimit);
  ForRows(k.deriv.rows, int64{3} * k.deriv.cols, [&](int64 r) {
    const float weight = k.row_weights.Empty() ? 1 : k.row_weights[r];
    ForVectors(0, k.deriv.cols, [&](auto at) {
      const Vec y = at.Load(k.scores.Row(r));
      const Vec numerator = at.Load(k.numerator.Row(r));
      const Vec excess = y - hn::Clamp(y, hn::Neg(limit), limit);
      const Vec penalty = hn::MulAdd(Splat(k.l2), y, Splat(k.out_of_range) * excess);
      at.Store(Splat(weight) * (at.Load(k.deriv.Row(r)) + numerator - penalty), k.deriv.Row(r));
      at.Store(numerator * Splat(weight * k.numerator_scale), k.numerator.Row(r));
    });
  });
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {
NNETKIT_DISPATCH(SumLeakyHmm)
NNETKIT_DISPATCH(FinishMmiDeriv)

void Run(const cu::SweepTrellis &kernel) {
  ParallelFor(kernel.NumSweeps(), [&](int64 i) {
    const auto sweep = static_cast<int32>(i);
    for (int32 i = 0; i < kernel.NumSlices(sweep); ++i) kernel.SumSlice(sweep, i, 0, 1);
  });
}
}  // namespace nnetkit::cpu
#endif
