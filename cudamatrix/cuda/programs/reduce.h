#pragma once

// Reduce and RangeMoments.

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "cudamatrix/cu-matrix.h"
#include "cudamatrix/cuda/programs/grid.h"
#include "cudamatrix/cuda/programs/totals.h"

namespace nnetkit::cuda {

using cu::ReduceOp;

/// A job is a quad of outputs if a row's last axis is kept, and otherwise one output. Its items
/// are quads along that axis.
class ReduceGeometry {
 public:
  explicit ReduceGeometry(const cu::ReduceShape &shape)
      : shape_(shape),
        last_is_reduced_(shape.num_axes > 0 && shape.IsReduced(shape.num_axes - 1)),
        last_size_(shape.num_axes > 0 ? shape.sizes[shape.num_axes - 1] : 1),
        num_kept_(shape.NumKept()),
        num_reduced_(shape.NumReduced()),
        jobs_per_row_(last_is_reduced_ ? num_kept_ : num_kept_ / last_size_ * NumQuads(last_size_)),
        items_per_row_(last_is_reduced_ ? num_reduced_ / last_size_ * NumQuads(last_size_)
                                        : num_reduced_) {}

  NNETKIT_PORTABLE bool LastIsReduced() const { return last_is_reduced_; }
  NNETKIT_PORTABLE int32 NumKept() const { return num_kept_; }
  NNETKIT_PORTABLE int32 NumReduced() const { return num_reduced_; }
  NNETKIT_PORTABLE int32 JobsPerRow() const { return jobs_per_row_; }
  NNETKIT_PORTABLE int32 ItemsPerRow() const { return items_per_row_; }

  NNETKIT_PORTABLE At Output(int64 job) const {
    const auto row = static_cast<int32>(job / jobs_per_row_);
    const auto index = static_cast<int32>(job % jobs_per_row_);
    return last_is_reduced_ ? At{row, index, 1} : InRuns(row, index);
  }

  /// The input column of an output's first item.
  NNETKIT_PORTABLE int32 Origin(At output) const { return Offset(output.col, false); }

  /// An item of an output, with its columns counted from Origin(output).
  NNETKIT_PORTABLE At Item(At output, int32 row, int32 item) const {
    if (!last_is_reduced_) return {row, item == 0 ? 0 : Offset(item, true), output.count};
    if (num_reduced_ == last_size_) return At::QuadOf(row, item, last_size_);
    const At place = InRuns(row, item);
    return {row, Offset(place.col, true), place.count};
  }

 private:
  /// A quad of a row that is made of runs of the last axis.
  NNETKIT_PORTABLE At InRuns(int32 row, int32 quad) const {
    const int32 quads = NumQuads(last_size_);
    return At::QuadOf(row, quad % quads, last_size_).Shifted(quad / quads * last_size_);
  }

  /// The column of an index into the kept axes, or into the reduced ones.
  NNETKIT_PORTABLE int32 Offset(int32 index, bool reduced) const {
    int32 col = 0;
    for (int32 axis = shape_.num_axes - 1, stride = 1; axis >= 0; stride *= shape_.sizes[axis--]) {
      if (shape_.IsReduced(axis) != reduced) continue;
      col += index % shape_.sizes[axis] * stride;
      index /= shape_.sizes[axis];
    }
    return col;
  }

  cu::ReduceShape shape_;
  bool last_is_reduced_;
  int32 last_size_;
  int32 num_kept_;
  int32 num_reduced_;
  int32 jobs_per_row_;
  int32 items_per_row_;
};

template <ReduceOp kOp>
using TotalOf = std::conditional_t<kOp == ReduceOp::kMax || kOp == ReduceOp::kMin, Largest,
                                   std::conditional_t<kOp == ReduceOp::kLogSumExp, ExpSum, Sums>>;

struct Reduction {
  CuSpan<const IndexRange> ranges;
  CuConstView in;
  CuView out;
  /// If not empty, the summaries are written in place of `out`: one for each element, with the
  /// mean and variance for kStddev, and the ExpSum for kLogSumExp.
  CuSpan<Pair> summaries;
  /// For kSoftmaxWeightedSum: the ExpSum of each range's scores.
  CuSpan<const Pair> scores;
};

NNETKIT_PORTABLE inline float WeightOf(CuConstView in, int32 row, CuSpan<const Pair> scores,
                                       int32 range) {
  const float last = in(row, in.cols - 1);
  return scores.Empty() ? last : ExpSum::Share(scores[range], last);
}

template <ReduceOp kOp>
struct ReduceJob : ForEachLane<TotalOf<kOp>> {
  using Total = TotalOf<kOp>;

  Reduction k;
  ReduceGeometry geometry;

  NNETKIT_PORTABLE QuadOfPairs Start(int64 job, Member member) const {
    const At output = geometry.Output(job);
    const IndexRange rows = cu::RangeOf(k.ranges, output.row);
    const int32 origin = geometry.Origin(output);
    const Quad pivots = Pivots(output, rows);
    QuadOfPairs totals = this->Neutral();
    // Steps through (row, item) as one count, with no division in the loop.
    const uint32 per_row = geometry.ItemsPerRow();
    const uint32 row_stride = member.size / per_row;
    const uint32 item_stride = member.size % per_row;
    uint32 item = member.rank % per_row;
    for (int64 r = int64{rows.begin} + member.rank / per_row; r < rows.end; r += row_stride) {
      const At at =
          geometry.Item(output, static_cast<int32>(r), static_cast<int32>(item)).Shifted(origin);
      Quad in = at.Load(k.in);
      if (cu::IsWeighted(kOp)) in = WeightOf(k.in, at.row, k.scores, output.row) * in;
      at.ForEach([&](int32 i) { Add(totals.lanes[i], in.lanes[i], pivots.lanes[i]); });
      item += item_stride;
      if (item >= per_row) {
        item -= per_row;
        ++r;
      }
    }
    return totals;
  }

  NNETKIT_PORTABLE void Finish(int64 job, Member member, QuadOfPairs totals) const {
    if (member.rank != 0) return;
    const At output = geometry.Output(job);
    const IndexRange rows = cu::RangeOf(k.ranges, output.row);
    const int64 count = int64{rows.Size()} * geometry.NumReduced();
    const Quad pivots = Pivots(output, rows);
    ForLanes([&](int32 i) {
      if (i > 0 && geometry.LastIsReduced()) Total::Merge(totals.lanes[0], totals.lanes[i]);
    });
    output.ForEach([&](int32 i) {
      Pair total = totals.lanes[i];
      if (kOp == ReduceOp::kStddev)
        total = ShiftedSums::MeanAndVariance(total, pivots.lanes[i], count);
      if (k.summaries.Empty()) {
        k.out(output.row, output.col + i) =
            count == 0 ? 0 : static_cast<float>(Result(total, count));
      } else {
        k.summaries[int64{output.row} * geometry.NumKept() + output.col + i] = total;
      }
    });
  }

 private:
  NNETKIT_PORTABLE Quad Pivots(At output, IndexRange rows) const {
    if (kOp != ReduceOp::kStddev || rows.Size() == 0) return {};
    const Quad first = At{rows.begin, geometry.Origin(output), output.count}.Load(k.in);
    return geometry.LastIsReduced() ? Quad::Of(first.lanes[0]) : first;
  }

  NNETKIT_PORTABLE static void Add(Pair &total, float x, float pivot) {
    switch (kOp) {
      case ReduceOp::kMax:
        return Largest::Merge(total, {x, 0});
      case ReduceOp::kMin:
        return Largest::Merge(total, {-x, 0});
      case ReduceOp::kStddev:
        return ShiftedSums::Add(total, x, pivot);
      case ReduceOp::kLogSumExp:
        return ExpSum::Add(total, x);
      default:
        total.first += kOp == ReduceOp::kL1 ? std::abs(x) : kOp == ReduceOp::kL2 ? x * x : x;
    }
  }

  NNETKIT_PORTABLE static double Result(Pair total, int64 count) {
    switch (kOp) {
      case ReduceOp::kMean:
        return total.first / static_cast<double>(count);
      case ReduceOp::kMin:
        return -total.first;
      case ReduceOp::kL2:
        return std::sqrt(total.first);
      case ReduceOp::kStddev:
        return std::sqrt(total.second);
      case ReduceOp::kLogSumExp:
        return total.first + std::log(static_cast<float>(total.second));
      default:
        return total.first;
    }
  }
};

template <ReduceOp kOp, class Device>
void Reduce(Device &device, const cu::ReduceShape &shape, const Reduction &k) {
  const int64 rows = k.ranges.Empty() ? k.in.rows : k.ranges.size;
  if (rows == 0 || shape.NumKept() == 0) return;
  const ReduceGeometry geometry(shape);
  const int64 jobs = rows * geometry.JobsPerRow();
  // The ranges are on the device. Their mean length is at least this, if they cover the input.
  const int64 items = std::max<int64>(k.in.rows / rows, 1) * geometry.ItemsPerRow();
  const bool along = geometry.LastIsReduced() || geometry.JobsPerRow() == 1;
  Fold(device, jobs, along ? Teams::Along(items, 8) : Teams::Down(items, jobs),
       ReduceJob<kOp>{{}, k, geometry});
}

template <ReduceOp kOp, class Device>
CuArray<Pair> Summarize(Device &device, const cu::ReduceShape &shape,
                        CuSpan<const IndexRange> ranges, CuConstView in) {
  CuArray<Pair> summaries((ranges.Empty() ? in.rows : ranges.size) * shape.NumKept());
  Reduce<kOp>(device, shape, {.ranges = ranges, .in = in, .summaries = summaries});
  return summaries;
}

/// Empty, unless the op takes a softmax.
template <class Device>
CuArray<Pair> ScoresOf(Device &device, ReduceOp op, CuSpan<const IndexRange> ranges,
                       CuConstView in) {
  if (op != ReduceOp::kSoftmaxWeightedSum) return {};
  return Summarize<ReduceOp::kLogSumExp>(device, {}, ranges, in.ColRange(in.cols - 1, 1));
}

template <class Device>
void Run(Device &device, const cu::Reduce &k) {
  using enum ReduceOp;
  const CuArray<Pair> scores = ScoresOf(device, k.op, k.ranges, k.in);
  const Reduction reduction{.ranges = k.ranges, .in = k.in, .out = k.out, .scores = scores};
  switch (k.op) {
    case kSum:
      return Reduce<kSum>(device, k.shape, reduction);
    case kMean:
      return Reduce<kMean>(device, k.shape, reduction);
    case kMax:
      return Reduce<kMax>(device, k.shape, reduction);
    case kMin:
      return Reduce<kMin>(device, k.shape, reduction);
    case kL1:
      return Reduce<kL1>(device, k.shape, reduction);
    case kL2:
      return Reduce<kL2>(device, k.shape, reduction);
    case kStddev:
      return Reduce<kStddev>(device, k.shape, reduction);
    case kLogSumExp:
      return Reduce<kLogSumExp>(device, k.shape, reduction);
    case kWeightedSum:
    case kSoftmaxWeightedSum:
      return Reduce<kWeightedSum>(device, k.shape, reduction);
  }
}

struct MomentsCell {
  cu::RangeMoments k;
  CuSpan<const Pair> moments;

  NNETKIT_PORTABLE void operator()(int32 row, int32 col) const {
    const Pair pair = moments[int64{row} * k.mean.cols + col];
    k.mean(row, col) = static_cast<float>(pair.first);
    k.variance(row, col) = static_cast<float>(pair.second);
  }
};

template <class Device>
void Run(Device &device, const cu::RangeMoments &k) {
  if (k.mean.Empty()) return;
  const auto shape = cu::ReduceShape::Of({&k.in.cols, 1}, {});
  const CuArray<Pair> moments = Summarize<ReduceOp::kStddev>(device, shape, k.ranges, k.in);
  MapCells(device, k.mean.rows, k.mean.cols, MomentsCell{k, moments});
}

}  // namespace nnetkit::cuda
