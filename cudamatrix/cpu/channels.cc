// The CPU's kernels with one value for each channel.

#include <vector>

#include "cudamatrix/cpu/kernels.h"
#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/channels.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/folds-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

/// Where a channel covers this many neighbouring columns, each such run is a row to the vector
/// loops. Otherwise each column is treated as a channel, and the columns' totals are pooled
/// afterwards.
bool HasLongRuns(cu::ChannelLayout layout) { return layout.inner >= 64; }

/// Cuts long rows into shorter ones of the same layout, so that what is kept for each column
/// stays in the nearest cache.
template <class... Views>
void ShortenRows(cu::ChannelLayout layout, CuConstView &first, Views &...others) {
  if (first.cols <= kColumnsAtOnce || !(first.IsContiguous() && ... && others.IsContiguous()))
    return;
  const int32 period = layout.channels * layout.inner;
  constexpr int32 kWidth = 512;  // Up to four tables share that cache with the rows.
  int32 width = std::max(kWidth / period, 1) * period;
  while (first.cols % width != 0) width -= period;
  if (first.Size() / width > INT32_MAX) return;
  first = first.Reshaped(width);
  (..., (others = others.Reshaped(width)));
}

/// One value for each channel, laid out so that a vector of them is a plain load.
class ChannelValues {
 public:
  ChannelValues(cu::ChannelLayout layout, int32 cols, CuConstVectorView values, float otherwise) {
    const int64 repeats = HasLongRuns(layout) ? kLanes : layout.inner;
    const int64 size = HasLongRuns(layout) ? layout.channels * kLanes : cols;
    table_.assign(size + kLanes, otherwise);
    if (values.Empty()) return;
    for (float *to = table_.data(); to < table_.data() + size;) {
      if (repeats == 1) {
        to = std::copy_n(values.data, values.size, to);
      } else {
        for (int32 c = 0; c < layout.channels; ++c) to = std::fill_n(to, repeats, values[c]);
      }
    }
  }

  const float *Data() const { return table_.data(); }

 private:
  std::vector<float> table_;
};

/// Columns of one row: a long run of one channel, or else the whole row.
struct ColumnRun {
  int32 first = 0;
  int32 count = 0;
  int32 channel = 0;
  int64 offset_mask = 0;  ///< All ones if the channel changes along the run.

  template <class At>
  HWY_INLINE Vec Load(const float *channel_values, At at) const {
    return hn::LoadU(Floats(), channel_values + channel * kLanes + (at.offset & offset_mask));
  }
};

template <class Body>
HWY_INLINE void ForRuns(cu::ChannelLayout layout, int32 cols, const Body &body) {
  const bool long_runs = HasLongRuns(layout);
  ColumnRun run{.count = long_runs ? layout.inner : cols, .offset_mask = long_runs ? 0 : -1};
  for (; run.first < cols; run.first += run.count) {
    body(run);
    if (++run.channel == layout.channels) run.channel = 0;
  }
}

/// Blocks of rows each make their own totals, which are then pooled in order.
Blocks RowBlocks(CuConstView in) {
  constexpr int64 kFewestRows = 64;  // Pooling a block costs as much as reading several rows.
  return {in.rows, in.cols, std::clamp<int64>(in.rows / kFewestRows, in.cols > 8192 ? 8 : 1, 64)};
}

/// A block has a total for each channel if the runs are long, and otherwise for each column.
int32 NumTotals(cu::ChannelLayout layout, int32 cols) {
  return HasLongRuns(layout) ? layout.channels : cols;
}

/// Calls add(channel, total) for all the totals of all blocks.
template <class T, class Add>
void PoolTotals(cu::ChannelLayout layout, const std::vector<T> &totals, const Add &add) {
  const int32 repeats = HasLongRuns(layout) ? 1 : layout.inner;
  for (auto total = totals.begin(); total != totals.end();) {
    for (int32 c = 0; c < layout.channels; ++c) {
      for (int32 i = 0; i < repeats; ++i) add(c, *total++);
    }
  }
}

void RunChannelMoments(const cu::ChannelMoments &k) {
  CuConstView in = k.in;
  ShortenRows(k.layout, in);
  const Blocks blocks = RowBlocks(in);
  const int64 width = NumTotals(k.layout, in.cols);
  std::vector<Moments> totals(blocks.Size() * width);
  blocks.Run([&](int64 block, int64 begin, int64 end) {
    Moments *own = totals.data() + block * width;
    if (!HasLongRuns(k.layout)) {
      AddColumnMoments(in.RowRange(static_cast<int32>(begin), static_cast<int32>(end - begin)),
                       own);
      return;
    }
    for (int64 r = begin; r < end; ++r) {
      ForRuns(k.layout, in.cols, [&](ColumnRun run) {
        AddRowMoments(&in(r, run.first), run.count, own[run.channel]);
      });
    }
  });
  std::vector<Moments> pooled(k.layout.channels);
  PoolTotals(k.layout, totals, [&](int32 c, const Moments &total) { pooled[c].Merge(total); });
  for (int32 c = 0; c < k.layout.channels; ++c) {
    k.mean[c] = static_cast<float>(pooled[c].mean);
    k.variance[c] = static_cast<float>(pooled[c].Variance());
  }
}

void StoreSums(cu::ChannelLayout layout, const std::vector<double> &totals, float beta,
               CuVectorView out) {
  if (out.Empty()) return;
  std::vector<double> pooled(layout.channels);
  PoolTotals(layout, totals, [&](int32 c, double total) { pooled[c] += total; });
  for (int32 c = 0; c < layout.channels; ++c) {
    out[c] = static_cast<float>(beta == 0 ? pooled[c] : pooled[c] + beta * out[c]);
  }
}

void RunChannelSums(const cu::ChannelSums &k) {
  CuConstView a = k.a;
  CuConstView b = k.dot.Empty() ? a : k.b;
  ShortenRows(k.layout, a, b);
  const ChannelValues centers(k.layout, a.cols, k.center, 0);
  const float *center = centers.Data();
  const Blocks blocks = RowBlocks(a);
  const int64 width = NumTotals(k.layout, a.cols);
  std::vector<double> sums(blocks.Size() * width);
  std::vector<double> dots(sums.size());
  blocks.Run([&](int64 block, int64 begin, int64 end) {
    double *sum = sums.data() + block * width;
    double *dot = dots.data() + block * width;
    if (!HasLongRuns(k.layout)) {
      FoldColumns<Sum, 2>(end - begin, a.cols, {sum, dot}, [=](int64 r, auto at) {
        const Vec x = at.Load(a.Row(begin + r));
        return Terms<2>{x, x * (at.Load(b.Row(begin + r)) - at.Load(center))};
      });
      return;
    }
    for (int64 r = begin; r < end; ++r) {
      ForRuns(k.layout, a.cols, [&](ColumnRun run) {
        const float *x = &a(r, run.first);
        const float *y = &b(r, run.first);
        dot[run.channel] += FoldRow<Sum>(
            run.count, [=](auto at) { return at.Load(x) * (at.Load(y) - run.Load(center, at)); });
        sum[run.channel] += FoldRow<Sum>(run.count, [=](auto at) { return at.Load(x); });
      });
    }
  });
  StoreSums(k.layout, sums, k.beta, k.sum);
  StoreSums(k.layout, dots, k.beta, k.dot);
}

void RunChannelAffine(const cu::ChannelAffine &k) {
  CuConstView in = k.in;
  CuView out = k.out;
  ShortenRows(k.layout, in, out);
  const ChannelValues centers(k.layout, in.cols, k.center, 0);
  const ChannelValues scales(k.layout, in.cols, k.scale, 1);
  const ChannelValues offsets(k.layout, in.cols, k.offset, 0);
  const float *center = centers.Data();
  const float *scale = scales.Data();
  const float *offset = offsets.Data();
  const Store store = StoreFor(out, out.data == in.data);
  ForRows(in.rows, in.cols, [&](int64 r) {
    ForRuns(k.layout, in.cols, [&](ColumnRun run) {
      const float *x = &in(r, run.first);
      WriteRow(&out(r, run.first), run.count, store, [=](auto at) {
        return hn::MulAdd(at.Load(x) - run.Load(center, at), run.Load(scale, at),
                          run.Load(offset, at));
      });
    });
  });
}

void RunDiffChannelNorm(const cu::DiffChannelNorm &k) {
  CuConstView value = k.value;
  CuConstView out_deriv = k.out_deriv;
  CuView in_deriv = k.in_deriv;
  ShortenRows(k.layout, value, out_deriv, in_deriv);
  const ChannelValues centers(k.layout, value.cols, k.center, 0);
  const ChannelValues scales(k.layout, value.cols, k.scale, 1);
  const ChannelValues slopes(k.layout, value.cols, k.slope, 0);
  const ChannelValues offsets(k.layout, value.cols, k.offset, 0);
  const float *center = centers.Data();
  const float *scale = scales.Data();
  const float *slope = slopes.Data();
  const float *offset = offsets.Data();
  const Store store =
      StoreFor(in_deriv, in_deriv.data == out_deriv.data || in_deriv.data == value.data);
  ForRows(value.rows, value.cols, [&](int64 r) {
    ForRuns(k.layout, value.cols, [&](ColumnRun run) {
      const float *x = &value(r, run.first);
      const float *dy = &out_deriv(r, run.first);
      WriteRow(&in_deriv(r, run.first), run.count, store, [=](auto at) {
        const Vec rest = hn::MulAdd(at.Load(x) - run.Load(center, at), run.Load(slope, at),
                                    run.Load(offset, at));
        return hn::MulAdd(at.Load(dy), run.Load(scale, at), rest);
      });
    });
  });
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {
NNETKIT_DISPATCH(ChannelMoments)
NNETKIT_DISPATCH(ChannelAffine)
NNETKIT_DISPATCH(ChannelSums)
NNETKIT_DISPATCH(DiffChannelNorm)
}  // namespace nnetkit::cpu
#endif
