#pragma once

// What folds accumulate. Totals are kept in double: a thread may add millions of terms, and memory,
// not arithmetic, bounds these kernels.

#include <cmath>

#include "cudamatrix/cuda/programs/quad.h"

namespace nnetkit::cuda {

/// Has no initialisers, since shared memory allows none.
struct Pair {
  double first;
  double second;
};

/// Two plain sums.
struct Sums {
  NNETKIT_PORTABLE static Pair Neutral() { return {0, 0}; }
  NNETKIT_PORTABLE static void Merge(Pair &a, const Pair &b) {
    a.first += b.first;
    a.second += b.second;
  }
};

/// The sums of x - pivot and of its square, where the pivot is any one x.
struct ShiftedSums : Sums {
  NNETKIT_PORTABLE static void Add(Pair &sums, float x, float pivot) {
    const double shifted = double{x} - pivot;
    Merge(sums, {shifted, shifted * shifted});
  }

  NNETKIT_PORTABLE static Pair MeanAndVariance(Pair sums, float pivot, int64 count) {
    const double shift = sums.first / static_cast<double>(count);
    const double variance = sums.second / static_cast<double>(count) - shift * shift;
    return {pivot + shift, variance < 0 ? 0 : variance};
  }
};

/// The maximum, kept in `first`; NaN if any value is.
struct Largest {
  NNETKIT_PORTABLE static Pair Neutral() { return {-HUGE_VAL, 0}; }
  NNETKIT_PORTABLE static void Merge(Pair &a, const Pair &b) {
    if (b.first > a.first || std::isnan(b.first)) a.first = b.first;
  }
};

/// The largest x, and the sum of exp(x - that), from one read.
struct ExpSum {
  NNETKIT_PORTABLE static Pair Neutral() { return Largest::Neutral(); }
  NNETKIT_PORTABLE static void Add(Pair &sum, float x) { Merge(sum, {x, 1}); }
  NNETKIT_PORTABLE static void Merge(Pair &a, const Pair &b) {
    // Equal infinities have no difference.
    const float ratio =
        a.first == b.first ? 1 : std::exp(-std::abs(static_cast<float>(a.first - b.first)));
    a = b.first > a.first ? Pair{b.first, a.second * ratio + b.second}
                          : Pair{a.first, a.second + b.second * ratio};
  }

  NNETKIT_PORTABLE static float Share(Pair sum, float x) {
    return std::exp(x - static_cast<float>(sum.first)) * (1 / static_cast<float>(sum.second));
  }
};

/// A Pair for each lane of a quad.
struct QuadOfPairs {
  Pair lanes[Quad::kLanes];
};

template <class Total>
struct ForEachLane {
  using State = QuadOfPairs;

  NNETKIT_PORTABLE static State Neutral() {
    State state;
    ForLanes([&](int32 i) { state.lanes[i] = Total::Neutral(); });
    return state;
  }
  NNETKIT_PORTABLE static void Merge(State &a, const State &b) {
    ForLanes([&](int32 i) { Total::Merge(a.lanes[i], b.lanes[i]); });
  }
};

}  // namespace nnetkit::cuda
