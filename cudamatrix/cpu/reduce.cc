// The CPU's reductions over axes and over ranges of rows.

#include <algorithm>
#include <cmath>
#include <vector>

#include "cudamatrix/cpu/kernels.h"
#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/reduce.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/folds-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

using cu::ReduceOp;

/// A row as a series of slabs, each `height` reduced places by `width` kept ones.
class Slabs {
 public:
  explicit Slabs(const cu::ReduceShape &shape)
      : num_kept_(shape.NumKept()), num_reduced_(shape.NumReduced()) {
    int32 axis = shape.num_axes - 1;
    if (axis >= 0 && !shape.IsReduced(axis)) width_ = shape.sizes[axis--];
    if (axis >= 0) height_ = shape.sizes[axis];
    for (int32 col = 0; col < num_kept_ * num_reduced_; col += height_ * width_) {
      targets_.push_back(shape.KeptIndex(col));
    }
  }

  int32 NumKept() const { return num_kept_; }
  int64 Count(IndexRange rows) const { return int64{rows.Size()} * num_reduced_; }

  /// Calls body(slab, target) for the slabs of these rows. Column c of a slab belongs to output
  /// target + c. Where only time is reduced, all the rows are one slab.
  template <class View, class Body>
  HWY_INLINE void ForEach(View matrix, IndexRange rows, const Body &body) const {
    const bool only_time = height_ == 1;
    for (int32 r = rows.begin; r < (only_time ? std::min(rows.begin + 1, rows.end) : rows.end);
         ++r) {
      View slab{matrix.Row(r), only_time ? rows.Size() : height_, width_,
                only_time ? matrix.stride : width_};
      for (const int32 target : targets_) {
        body(slab, target);
        slab.data += height_ * width_;
      }
    }
  }

 private:
  int32 num_kept_;
  int32 num_reduced_;
  int32 height_ = 1;
  int32 width_ = 1;
  std::vector<int32> targets_;
};

/// A contiguous slab of one column is better seen as one row, all of one output.
bool IsOneRun(CuConstView slab) { return slab.cols == 1 && slab.IsContiguous(); }

/// Reduces some rows to one. Each thread has its own.
class Reducer {
 public:
  Reducer(const Slabs &slabs, CuConstView in) : slabs_(slabs), in_(in), totals_(slabs.NumKept()) {}

  void Reduce(ReduceOp op, IndexRange rows, float *out) {
    const auto same = [&](Vec x, Vec) { return x; };
    const auto count = static_cast<double>(slabs_.Count(rows));
    switch (op) {
      case ReduceOp::kSum:
      case ReduceOp::kMean:
        Fold<Sum>(rows, nullptr, same);
        return Finish(out, [scale = op == ReduceOp::kMean ? 1 / count : 1](double sum, float) {
          return sum * scale;
        });
      case ReduceOp::kMax:
        Fold<Maximum>(rows, nullptr, same);
        return Finish(out);
      case ReduceOp::kMin:
        Fold<Maximum>(rows, nullptr, [&](Vec x, Vec) { return hn::Neg(x); });
        return Finish(out, [](double max, float) { return -max; });
      case ReduceOp::kL1:
        Fold<Sum>(rows, nullptr, [&](Vec x, Vec) { return hn::Abs(x); });
        return Finish(out);
      case ReduceOp::kL2:
        Fold<Sum>(rows, nullptr, [&](Vec x, Vec) { return x * x; });
        return Finish(out, [](double sum, float) { return std::sqrt(sum); });
      case ReduceOp::kStddev:
        std::ranges::transform(MomentsOf(rows), out, [](const Moments &m) {
          return static_cast<float>(std::sqrt(m.Variance()));
        });
        return;
      case ReduceOp::kLogSumExp:
        Reduce(ReduceOp::kMax, rows, out);
        Fold<Sum>(rows, out, [&](Vec x, Vec max) { return ExpOf(x - max); });
        return Finish(out, [](double sum, const float &max) {
          return std::isinf(max) ? max : max + std::log(sum);
        });
      case ReduceOp::kWeightedSum:
      case ReduceOp::kSoftmaxWeightedSum:
        FoldWeighted(rows, WeightsOf(op, rows).data());
        return Finish(out);
    }
  }

  const std::vector<Moments> &MomentsOf(IndexRange rows) {
    moments_.assign(slabs_.NumKept(), {});
    slabs_.ForEach(in_, rows, [&](CuConstView slab, int32 target) {
      if (IsOneRun(slab)) {
        AddRowMoments(slab.data, slab.rows, moments_[target]);
      } else {
        AddColumnMoments(slab, &moments_[target]);
      }
    });
    return moments_;
  }

  const std::vector<float> &WeightsOf(ReduceOp op, IndexRange rows) {
    weights_.clear();
    for (int32 r = rows.begin; r < rows.end; ++r) weights_.push_back(in_(r, in_.cols - 1));
    if (op == ReduceOp::kSoftmaxWeightedSum) {
      const CuView row{weights_.data(), 1, rows.Size(), rows.Size()};
      cpu::Run(cu::Softmax{.in = row, .out = row});
    }
    return weights_;
  }

 private:
  /// Folds term(x, the value in `given` of x's output).
  template <class Op, class Term>
  void Fold(IndexRange rows, const float *given, const Term &term) {
    std::ranges::fill(totals_, Op::kNeutral);
    slabs_.ForEach(in_, rows, [&](CuConstView slab, int32 target) {
      double *totals = &totals_[target];
      if (IsOneRun(slab)) {
        const Vec value = Splat(given == nullptr ? 0 : given[target]);
        *totals = Op::Of(*totals, FoldRow<Op>(slab.rows, [=](auto at) {
          return term(ReadingAhead<decltype(at)>{at}.Load(slab.data), value);
        }));
      } else {
        FoldColumns<Op, 1>(slab.rows, slab.cols, {totals}, [=](int64 r, auto at) {
          return Terms<1>{
              term(at.Load(slab.Row(r)), given == nullptr ? Splat(0) : at.Load(given + target))};
        });
      }
    });
  }

  void FoldWeighted(IndexRange rows, const float *weights) {
    std::ranges::fill(totals_, 0);
    const CuConstView x = in_.RowRange(rows.begin, rows.Size());
    FoldColumns<Sum, 1>(x.rows, slabs_.NumKept(), {totals_.data()}, [=](int64 r, auto at) {
      return Terms<1>{at.Load(x.Row(r)) * Splat(weights[r])};
    });
  }

  /// out = f(total, out).
  template <class F>
  void Finish(float *out, const F &f) const {
    for (size_t i = 0; i < totals_.size(); ++i) out[i] = static_cast<float>(f(totals_[i], out[i]));
  }
  void Finish(float *out) const {
    Finish(out, [](double total, float) { return total; });
  }

  const Slabs &slabs_;
  CuConstView in_;
  std::vector<double> totals_;
  std::vector<Moments> moments_;
  std::vector<float> weights_;
};

/// Calls body(reducer, i, rows) for each output row i, in parallel.
template <class Body>
void ForRanges(const Slabs &slabs, CuConstView in, CuSpan<const IndexRange> ranges, int32 count,
               const Body &body) {
  if (count == 0) return;
  int64 rows = ranges.Empty() ? count : 0;
  for (int64 i = 0; i < ranges.size; ++i) rows += ranges[i].Size();
  Blocks(count, slabs.Count({0, 1}) * slabs.NumKept() * (1 + rows / count))
      .Run([&](int64, int64 begin, int64 end) {
        Reducer reducer(slabs, in);
        for (auto i = static_cast<int32>(begin); i < end; ++i)
          body(reducer, i, cu::RangeOf(ranges, i));
        hwy::FlushStream();
      });
}

void RunReduce(const cu::Reduce &k) {
  ForRanges(Slabs(k.shape), k.in, k.ranges, k.out.rows,
            [&](Reducer &reducer, int32 i, IndexRange rows) {
              std::fill_n(k.out.Row(i), k.out.cols, 0.0f);
              if (rows.Size() > 0) reducer.Reduce(k.op, rows, k.out.Row(i));
            });
}

/// Sets in_deriv in these rows to f(x, the values in `outputs` of x's output...).
template <class F, class... Float>
void Spread(const cu::DiffReduce &k, const Slabs &slabs, IndexRange rows, const F &f,
            const Float *...outputs) {
  const Store store = StoreFor(k.in_deriv, false);
  const bool reads_x = k.op != ReduceOp::kSum && k.op != ReduceOp::kMean;
  for (int32 r = rows.begin; r < rows.end; ++r) {
    slabs.ForEach(k.in_deriv, {r, r + 1}, [&](CuView slab, int32 target) {
      const bool one_run = slab.cols == 1;
      for (int32 line = 0; line < (one_run ? 1 : slab.rows); ++line) {
        const float *x =
            reads_x ? k.in_value.Row(r) + (slab.Row(line) - k.in_deriv.Row(r)) : nullptr;
        WriteRow(slab.Row(line), one_run ? slab.rows : slab.cols, store, [=](auto at) {
          return f(reads_x ? at.Load(x) : Splat(0),
                   (one_run ? Splat(outputs[target]) : at.Load(outputs + target))...);
        });
      }
    });
  }
}

void DiffStddev(const cu::DiffReduce &k, const Slabs &slabs, Reducer &reducer, int32 i,
                IndexRange rows) {
  // One float is too coarse for a mean that dwarfs the deviation.
  std::vector<float> mean;
  std::vector<float> mean_rest;
  std::vector<float> slope;
  for (int32 c = 0; const Moments &moments : reducer.MomentsOf(rows)) {
    const double stddev = k.out_value(i, c);
    mean.push_back(static_cast<float>(moments.mean));
    mean_rest.push_back(static_cast<float>(moments.mean - mean.back()));
    slope.push_back(stddev == 0 ? 0
                                : static_cast<float>(k.out_deriv(i, c) / (moments.count * stddev)));
    ++c;
  }
  Spread(
      k, slabs, rows,
      [&](Vec x, Vec center, Vec rest, Vec factor) { return (x - center - rest) * factor; },
      mean.data(), mean_rest.data(), slope.data());
}

void DiffWeightedSum(const cu::DiffReduce &k, Reducer &reducer, int32 i, IndexRange rows) {
  const int64 cols = k.out_deriv.cols;
  const float *dy = k.out_deriv.Row(i);
  const bool softmax = k.op == ReduceOp::kSoftmaxWeightedSum;
  const double mean_dot = softmax ? Dot(k.out_value.Row(i), dy, cols) : 0;
  for (int32 r = rows.begin; const float weight : reducer.WeightsOf(k.op, rows)) {
    const double dot = Dot(k.in_value.Row(r), dy, cols);
    WriteRow(k.in_deriv.Row(r), cols, Store::kCached,
             [=](auto at) { return at.Load(dy) * Splat(weight); });
    k.in_deriv(r++, cols) = static_cast<float>(softmax ? weight * (dot - mean_dot) : dot);
  }
}

void RunDiffReduce(const cu::DiffReduce &k) {
  const Slabs slabs(k.shape);
  ForRanges(
      slabs, k.in_value, k.ranges, k.out_deriv.rows,
      [&](Reducer &reducer, int32 i, IndexRange rows) {
        if (rows.Size() == 0) return;
        const auto spread = [&](const auto &f) {
          Spread(k, slabs, rows, f, k.out_value.Row(i), k.out_deriv.Row(i));
        };
        const Vec zero = Splat(0);
        switch (k.op) {
          case ReduceOp::kSum:
          case ReduceOp::kMean: {
            const Vec scale =
                Splat(k.op == ReduceOp::kMean ? 1 / static_cast<float>(slabs.Count(rows)) : 1);
            return Spread(
                k, slabs, rows, [=](Vec, Vec dy) { return dy * scale; }, k.out_deriv.Row(i));
          }
          case ReduceOp::kMax:
          case ReduceOp::kMin:
            return spread([&](Vec x, Vec y, Vec dy) { return hn::IfThenElseZero(x == y, dy); });
          case ReduceOp::kL1:
            return spread([=](Vec x, Vec, Vec dy) {
              return hn::IfThenElseZero(x > zero, dy) - hn::IfThenElseZero(x < zero, dy);
            });
          case ReduceOp::kL2:
            return spread([&](Vec x, Vec y, Vec dy) {
              return hn::IfThenElse(y < Splat(cu::kSmallestNorm), dy, x / y * dy);
            });
          case ReduceOp::kStddev:
            return DiffStddev(k, slabs, reducer, i, rows);
          case ReduceOp::kLogSumExp:
            return spread([&](Vec x, Vec y, Vec dy) {
              return hn::IfThenZeroElse(y == Splat(Maximum::kNeutral), ExpOf(x - y) * dy);
            });
          case ReduceOp::kWeightedSum:
          case ReduceOp::kSoftmaxWeightedSum:
            return DiffWeightedSum(k, reducer, i, rows);
        }
      });
}

void RunRangeMoments(const cu::RangeMoments &k) {
  if (k.mean.Empty()) return;
  const Slabs slabs(cu::ReduceShape::Of({&k.in.cols, 1}, {}));
  ForRanges(slabs, k.in, k.ranges, k.mean.rows, [&](Reducer &reducer, int32 i, IndexRange rows) {
    for (int32 c = 0; const Moments &moments : reducer.MomentsOf(rows)) {
      k.mean(i, c) = static_cast<float>(moments.mean);
      k.variance(i, c++) = static_cast<float>(moments.Variance());
    }
  });
}

void RunDiffRangeMoments(const cu::DiffRangeMoments &k) {
  const int64 cols = k.in_deriv.cols;
  ForRows(k.in_deriv.rows, 2 * cols, [&](int64 r) {
    const float *x = k.in_value.Row(r);
    float *dx = k.in_deriv.Row(r);
    const IndexRange cover = k.covers[r];
    if (cover.Size() <= 0) std::fill_n(dx, cols, 0.0f);
    for (int32 i = cover.begin; i < cover.end; ++i) {
      const float *mean = k.mean.Row(i);
      const float *mean_deriv = k.mean_deriv.Row(i);
      const float *variance_deriv = k.variance_deriv.Row(i);
      const Vec share = Splat(1 / static_cast<float>(k.ranges[i].Size()));
      WriteRow(dx, cols, Store::kCached, [=](auto at) {
        const Vec gap = at.Load(x) - at.Load(mean);
        const Vec term = hn::MulAdd(gap + gap, at.Load(variance_deriv), at.Load(mean_deriv));
        return PlusScaled(term * share, i == cover.begin ? 0 : 1, at, dx);
      });
    }
  });
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {
NNETKIT_DISPATCH(Reduce)
NNETKIT_DISPATCH(DiffReduce)
NNETKIT_DISPATCH(RangeMoments)
NNETKIT_DISPATCH(DiffRangeMoments)
}  // namespace nnetkit::cpu
#endif
