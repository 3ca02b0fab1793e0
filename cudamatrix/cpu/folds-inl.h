// Reductions along a row and down columns. Short stretches are folded in float, and their results
// in double, so the error does not grow with the length.

// Highway includes this file once for each target.
#if defined(NNETKIT_CPU_FOLDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNETKIT_CPU_FOLDS_INL_H
#undef NNETKIT_CPU_FOLDS_INL_H
#else
#define NNETKIT_CPU_FOLDS_INL_H
#endif

#include <array>
#include <cmath>
#include <limits>

#include "cudamatrix/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {

struct Sum {
  static constexpr float kNeutral = 0;

  template <class T>
  static HWY_INLINE T Of(T a, T b) {
    return a + b;
  }
  static HWY_INLINE float OfLanes(Vec v) { return hn::GetLane(hn::SumOfLanes(Floats(), v)); }
};

/// The maximum, which is NaN if any value is.
struct Maximum {
  static constexpr float kNeutral = -std::numeric_limits<float>::infinity();

  static HWY_INLINE double Of(double a, double b) { return a > b || std::isnan(a) ? a : b; }
  template <class V>
  static HWY_INLINE V Of(V a, V b) {
    return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b);
  }
  static HWY_INLINE float OfLanes(Vec v) {
    if (!hn::AllFalse(Floats(), hn::IsNaN(v))) return std::numeric_limits<float>::quiet_NaN();
    // Highway's fallback starts from the lowest finite number, and so never gives -inf.
    if (hn::AllTrue(Floats(), v == Splat(kNeutral))) return kNeutral;
    return hn::GetLane(hn::MaxOfLanes(Floats(), v));
  }
};

/// Folds term(at) over [0, count).
template <class Op, class Term>
HWY_FLATTEN HWY_INLINE double FoldRow(int64 count, const Term term) {
  constexpr int64 kStretch = 128 * kLanes;
  double total = Op::kNeutral;
  for (int64 i = 0; i < count;) {
    const int64 end = std::min(count, i + kStretch);
    Vec a = Splat(Op::kNeutral);
    Vec b = a;
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      a = Op::Of(a, Op::Of(term(Whole{i}), term(Whole{i + kLanes})));
      b = Op::Of(b, Op::Of(term(Whole{i + 2 * kLanes}), term(Whole{i + 3 * kLanes})));
    }
    ForVectors(i, end, [&](auto at) { a = Op::Of(a, at.Pad(term(at), Op::kNeutral)); });
    total = Op::Of(total, double{Op::OfLanes(Op::Of(a, b))});
    i = end;
  }
  return total;
}

HWY_INLINE double Dot(const float *a, const float *b, int64 count) {
  return FoldRow<Sum>(count, [=](auto at) { return at.Load(a) * at.Load(b); });
}

/// Folds the first `count` lanes into totals[0, count).
template <class Op>
HWY_INLINE void FoldLanesInto(Vec v, int64 count, double *totals) {
  HWY_ALIGN float lanes[kLanes];
  hn::Store(v, Floats(), lanes);
#if HWY_HAVE_FLOAT64
  if (count == kLanes) {
    const hn::ScalableTag<double> doubles;
    for (size_t i = 0; i < kLanes; i += hn::Lanes(doubles)) {
      const auto wide =
          hn::PromoteTo(doubles, hn::Load(hn::Rebind<float, decltype(doubles)>(), lanes + i));
      hn::StoreU(Op::Of(hn::LoadU(doubles, totals + i), wide), doubles, totals + i);
    }
    return;
  }
#endif
  for (int64 i = 0; i < count; ++i) totals[i] = Op::Of(totals[i], double{lanes[i]});
}

template <size_t N>
using Terms = std::array<Vec, N>;

/// A place whose loads also ask for what lies further on. A loop that only reads, and has work to
/// do for each vector, outruns the hardware's own prefetching.
template <class At>
struct ReadingAhead {
  static constexpr int64 kDistance = 1024;

  At at;

  HWY_INLINE Vec Load(const float *row) const {
    if (kLanes > 1) hwy::Prefetch(row + at.offset + kDistance);
    return at.Load(row);
  }
};

/// Columns whose running results fit the nearest cache.
inline constexpr int64 kColumnsAtOnce = 2048;

/// Folds terms(r, at) over rows [first, last) into totals[n][begin, end).
template <class Op, size_t N, class TermsAt>
HWY_FLATTEN void FoldPatch(int64 first, int64 last, int64 begin, int64 end,
                           std::array<double *, N> totals, const TermsAt terms) {
  // Not std::array: its constructor is compiled for no target, and cannot call that of NEON's Vec.
  Vec partials[kColumnsAtOnce / kLanes][N];
  const auto partial = [&](auto at) -> Vec * {
    return partials[static_cast<uint64>(at.offset - begin) / kLanes];
  };
  ForVectors(begin, end, [&](auto at) {
    const Terms<N> initial = terms(first, at);
    for (size_t n = 0; n < N; ++n) partial(at)[n] = initial[n];
  });
  // A few rows at a time: memory is read in order, which is far faster than a walk down columns,
  // and each partial result is loaded and stored once for all of them.
  const auto fold_rows = [&]<int64 kRows>(int64 r) HWY_ATTR {
    ForVectors(begin, end, [&](auto at) {
      Vec folded[N];
      HWY_UNROLL(2)
      for (size_t n = 0; n < N; ++n) folded[n] = partial(at)[n];
      HWY_UNROLL(4)
      for (int64 i = 0; i < kRows; ++i) {
        const Terms<N> next = terms(r + i, ReadingAhead<decltype(at)>{at});
        HWY_UNROLL(2)
        for (size_t n = 0; n < N; ++n) folded[n] = Op::Of(folded[n], next[n]);
      }
      HWY_UNROLL(2)
      for (size_t n = 0; n < N; ++n) partial(at)[n] = folded[n];
    });
  };
  int64 r = first + 1;
  for (; r + 4 <= last; r += 4) fold_rows.template operator()<4>(r);
  for (; r < last; ++r) fold_rows.template operator()<1>(r);
  ForVectors(begin, end, [&](auto at) {
    for (size_t n = 0; n < N; ++n)
      FoldLanesInto<Op>(partial(at)[n], at.count, totals[n] + at.offset);
  });
}

/// For each of the N terms(r, at), folds rows [0, rows) into totals[n][0, cols).
template <class Op, size_t N, class TermsAt>
void FoldColumns(int64 rows, int64 cols, std::array<double *, N> totals, const TermsAt &terms) {
  constexpr int64 kStretch = 32;
  for (int64 r = 0; r < rows; r += kStretch) {
    for (int64 c = 0; c < cols; c += kColumnsAtOnce) {
      FoldPatch<Op>(r, std::min(rows, r + kStretch), c, std::min(cols, c + kColumnsAtOnce), totals,
                    terms);
    }
  }
}

struct Moments {
  double count = 0;
  double mean = 0;
  double scatter = 0;  ///< The sum of squared distances from the mean.

  /// From the sums of x - pivot and of its square. They cancel little if the pivot is one of a
  /// few hundred x.
  static Moments About(float pivot, int64 count, double sum, double squares) {
    const double shift = sum / static_cast<double>(count);
    return {static_cast<double>(count), pivot + shift, std::max(squares - sum * shift, 0.0)};
  }

  /// Chan's update.
  void Merge(const Moments &other) {
    if (count == 0) {
      *this = other;
      return;
    }
    const double gap = other.mean - mean;
    const double share = other.count / (count + other.count);
    mean += gap * share;
    scatter += other.scatter + gap * gap * count * share;
    count += other.count;
  }

  double Variance() const { return count == 0 ? 0 : scatter / count; }
};

inline void AddRowMoments(const float *row, int64 count, Moments &moments) {
  constexpr int64 kStretch = 1024;
  for (int64 i = 0; i < count; i += kStretch) {
    const float *x = row + i;
    const int64 n = std::min(kStretch, count - i);
    const auto shifted = [x, pivot = Splat(*x)](auto at) { return at.Load(x) - pivot; };
    const double sum = FoldRow<Sum>(n, shifted);
    const double squares = FoldRow<Sum>(n, [&](auto at) { return shifted(at) * shifted(at); });
    moments.Merge(Moments::About(*x, n, sum, squares));
  }
}

/// Adds column c of x to moments[c].
inline void AddColumnMoments(CuConstView x, Moments *moments) {
  constexpr int32 kStretch = 256;
  std::array<double, kColumnsAtOnce> sums;
  std::array<double, kColumnsAtOnce> squares;
  for (int64 r0 = 0; r0 < x.rows; r0 += kStretch) {
    for (int64 c0 = 0; c0 < x.cols; c0 += kColumnsAtOnce) {
      const int64 rows = std::min<int64>(kStretch, x.rows - r0);
      const int64 cols = std::min<int64>(kColumnsAtOnce, x.cols - c0);
      const float *pivots = &x(r0, c0);
      std::fill_n(sums.begin(), cols, 0);
      std::fill_n(squares.begin(), cols, 0);
      FoldColumns<Sum, 2>(rows, cols, {sums.data(), squares.data()}, [=](int64 r, auto at) {
        const Vec shifted = at.Load(pivots + r * x.stride) - at.Load(pivots);
        return Terms<2>{shifted, shifted * shifted};
      });
      for (int64 c = 0; c < cols; ++c) {
        moments[c0 + c].Merge(Moments::About(pivots[c], rows, sums[c], squares[c]));
      }
    }
  }
}

}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
