// The float micro-kernel, Winograd's transforms, and the packing of panels.

#include "cudamatrix/cpu/product-tiles.h"

#include <algorithm>
#include <cstring>

#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/product-tiles.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/panel-writer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

TileShape GetTileShape() { return {kLanes, kMaxVectors}; }

/// Four rows of `from`, from `row` on, become four columns of `to`.
template <class At>
HWY_INLINE void TransposeFour(CuConstView from, int32 row, At at, float alpha, CuView to) {
  const auto load = [&](int32 i) HWY_ATTR {
    return alpha == 1 ? at.Load(from.Row(row + i)) : Splat(alpha) * at.Load(from.Row(row + i));
  };
  HWY_ALIGN float fours[kLanes][4];
  hn::StoreInterleaved4(load(0), load(1), load(2), load(3), kFloats, fours[0]);
  HWY_UNROLL(16)
  for (int64 k = 0; k < at.count; ++k)
    std::memcpy(&to(at.offset + k, row), fours[k], sizeof fours[k]);
}

HWY_FLATTEN void PackPanel(CuConstView from, bool transpose, float alpha, CuView to) {
  if ((transpose ? from.rows : from.cols) < to.cols) std::fill_n(to.data, to.Size(), 0.0f);
  if (!transpose) {
    for (int32 k = 0; k < to.rows; ++k) {
      ForVectors(0, from.cols,
                 [&](auto at) { at.Store(Splat(alpha) * at.Load(from.Row(k)), to.Row(k)); });
    }
    return;
  }
  constexpr int32 kStrip = 64;  // Rows of `to` that stay in the first-level cache as they fill.
  for (int32 first = 0; first < to.rows; first += kStrip) {
    const int32 end = std::min(first + kStrip, to.rows);
    int32 c = 0;
    for (; c + 4 <= from.rows; c += 4) {
      ForVectors(first, end, [&](auto at) { TransposeFour(from, c, at, alpha, to); });
    }
    for (; c < from.rows; ++c) {
      for (int32 k = first; k < end; ++k) {
        to(k, c) = alpha * from(c, k);
        if (alpha == 1) std::memcpy(&to(k, c), &from(c, k), sizeof(float));
      }
    }
  }
}

template <int32 kOutputs, int32 kTaps>
constexpr Winograd<kOutputs, kTaps> kWinograd;

/// Calls work.operator()<outputs, taps>() for the groups' F(m, r).
HWY_INLINE void WithFilter(const RowGroups &groups, const auto &work) {
  if (groups.outputs == kSmallGroup) {
    if (groups.taps == 2) return work.template operator()<kSmallGroup, 2>();
    return work.template operator()<kSmallGroup, 3>();
  }
  if (groups.taps == 2) return work.template operator()<kLargeGroup, 2>();
  work.template operator()<kLargeGroup, 3>();
}

/// sum_i weights[i] * values[i]. The weights are constants, so their zeros cost nothing.
template <int32 kCount>
HWY_INLINE Vec Combine(const float (&weights)[kCount], const Vec (&values)[kCount]) {
  Vec sum = hn::Zero(kFloats);
  bool is_first = true;
  HWY_UNROLL(8)
  for (int32 i = 0; i < kCount; ++i) {
    if (weights[i] == 0) continue;
    sum = is_first ? Splat(weights[i]) * values[i] : hn::MulAdd(Splat(weights[i]), values[i], sum);
    is_first = false;
  }
  return sum;
}

template <int32 kOutputs, int32 kTaps>
HWY_FLATTEN void TransformRows(const RowTransform transform) {
  constexpr int32 kPoints = Winograd<kOutputs, kTaps>::kPoints;
  ForVectors(0, transform.size, [&](auto at) {
    Vec values[kPoints];
    HWY_UNROLL(8)
    for (int32 i = 0; i < kPoints; ++i) {
      values[i] = at.Load(transform.from[i]);
      hwy::Prefetch(transform.upcoming[i] + at.offset);
    }
    HWY_UNROLL(8)
    for (int32 p = 0; p < kPoints; ++p)
      at.Store(Combine(kWinograd<kOutputs, kTaps>.input[p], values), transform.to[p]);
  });
}

void TransformAnyRows(const RowTransform &transform) {
  WithFilter(*transform.groups, [&]<int32 kOutputs, int32 kTaps>()
                                    HWY_ATTR { TransformRows<kOutputs, kTaps>(transform); });
}

/// One tile's share of a block.
struct TileWork {
  std::span<const Segment> segments;
  int32 first_row;
  int64 depth_stride;
  const float *weights;  ///< The panel.
  /// Weights that a later tile needs, fetched a little for each row of the panel.
  const float *upcoming;
  int64 upcoming_stride;
  bool resume;
  float *sums;
  /// If set, the weights at a point of Winograd's, for one segment after another.
  float *at_point = nullptr;
  float point = 0;
  int64 tap_distance = 0;  ///< In floats.
};

/// The micro-kernel:  sums (+)= rows * weights. With several taps, it also makes work.at_point.
template <int32 kRows, int32 kVectors, int32 kTaps, bool kFetchesNear>
HWY_NOINLINE void SumTile(const TileWork &work) {
  constexpr int64 kWidth = kVectors * kLanes;
  float *const tile = work.sums;
  Vec sums[kRows][kVectors];
  HWY_UNROLL(32)
  for (int32 i = 0; i < kRows * kVectors; ++i) {
    const float *from = tile + i / kVectors * kMaxWidth + i % kVectors * kLanes;
    sums[i / kVectors][i % kVectors] = work.resume ? hn::Load(kFloats, from) : hn::Zero(kFloats);
  }
  const int64 depth_stride = work.depth_stride;
  const int64 tap_distance = work.tap_distance;
  const int64 upcoming_stride = work.upcoming_stride;
  const Vec point = Splat(work.point);
  float *at_point = work.at_point;
  const float *weights = at_point;
  const float *upcoming = work.upcoming;
  for (const Segment &segment : work.segments) {
    if (kTaps > 1 || at_point == nullptr) weights = work.weights + segment.first_weight * kWidth;
    const float *rows[kRows];
    HWY_UNROLL(8)
    for (int32 r = 0; r < kRows; ++r) rows[r] = segment.rows[work.first_row + r];
    const int64 end = segment.depth * depth_stride;
    HWY_UNROLL(4)
    for (int64 k = 0; k != end; k += depth_stride) {
      PrefetchToLevel2(upcoming);
      if (kFetchesNear && kWidth > kCacheLine) PrefetchToLevel2(upcoming + upcoming_stride / 2);
      upcoming += upcoming_stride;
      if (kFetchesNear) PrefetchWeights<kWidth>(weights);
      Vec panel_row[kVectors];
      HWY_UNROLL(4)
      for (int32 v = 0; v < kVectors; ++v) {
        const float *first_tap = weights + v * kLanes;
        panel_row[v] = hn::Load(kFloats, first_tap + (kTaps - 1) * tap_distance);
        HWY_UNROLL(2)
        for (int32 j = kTaps - 2; j >= 0; --j)
          panel_row[v] =
              hn::MulAdd(panel_row[v], point, hn::Load(kFloats, first_tap + j * tap_distance));
        if (kTaps > 1) hn::Store(panel_row[v], kFloats, at_point + v * kLanes);
      }
      weights += kWidth;
      if (kTaps > 1) at_point += kWidth;
      HWY_UNROLL(8)
      for (int32 r = 0; r < kRows; ++r) {
        const Vec x = Splat(rows[r][k]);
        HWY_UNROLL(4)
        for (int32 v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, panel_row[v], sums[r][v]);
      }
    }
  }
  HWY_UNROLL(32)
  for (int32 i = 0; i < kRows * kVectors; ++i) {
    float *to = tile + i / kVectors * kMaxWidth + i % kVectors * kLanes;
    hn::Store(sums[i / kVectors][i % kVectors], kFloats, to);
  }
}

/// A whole tile, whose weights are in the cache.
template <int32 kTaps>
HWY_INLINE void SumTileOfWidth(int32 width, const TileWork &work) {
  WithTileShape(kTileRows, width, [&]<int32, int32 kVectors>() HWY_ATTR {
    SumTile<kTileRows, kVectors, kTaps, false>(work);
  });
}

/// Sums a tile at each of Winograd's points. `work` is that of the direct form.
template <int32 kOutputs, int32 kTaps>
HWY_INLINE void SumTileAtPoints(const Block &block, int32 width, TileWork work) {
  constexpr int32 kPoints = Winograd<kOutputs, kTaps>::kPoints;
  const size_t segments = block.segments.size() / kPoints;
  work.tap_distance = int64{block.tap_distance} * width;
  for (int32 p = 0; p < kPoints; ++p, work.sums += kTileSize) {
    work.segments = block.segments.subspan(p * segments, segments);
    const bool is_tap = p == 0 || p == kPoints - 1;
    work.at_point = is_tap ? nullptr : block.weights_at_points + int64{p - 1} * block.depth * width;
    if (p == kPoints - 1) work.weights += (kTaps - 1) * work.tap_distance;
    if (is_tap || work.first_row > 0) {
      SumTileOfWidth<1>(width, work);
    } else {
      work.point = Winograd<kOutputs, kTaps>::kAt[p];
      SumTileOfWidth<kTaps>(width, work);
    }
    // The first points fetch a tap each.
    if (p + 1 < kTaps) work.upcoming += work.tap_distance;
    if (p + 1 == kTaps) work.upcoming_stride = 0;
  }
}

/// Turns the first `count` rows of each point's tile into output rows.
template <int32 kOutputs, int32 kTaps>
HWY_INLINE void WriteTile(const PanelWriter &writer, const float *sums, int64 count,
                          const PanelWriter::Row *rows) {
  ForVectors(0, writer.Width(), [&](auto at) {
    const PanelWriter::Columns columns = writer.ColumnsAt(at);
    for (int64 r = 0; r < count; ++r) {
      if constexpr (kTaps == 1) {
        columns.Write(at.Load(sums + r * kMaxWidth) + columns.bias, rows[r], at);
      } else {
        Vec values[Winograd<kOutputs, kTaps>::kPoints];
        HWY_UNROLL(8)
        for (int32 p = 0; p < Winograd<kOutputs, kTaps>::kPoints; ++p)
          values[p] = at.Load(sums + r * kMaxWidth + p * kTileSize);
        HWY_UNROLL(8)
        for (int32 k = 0; k < kOutputs; ++k)
          columns.Write(Combine(kWinograd<kOutputs, kTaps>.output[k], values) + columns.bias,
                        rows[r * kOutputs + k], at);
      }
    }
  });
}

/// Where the weights that follow `panel`'s lie: in the next panel, or else deeper in the first.
const float *Upcoming(const Block &block, const PackedMatrix::Panel &panel) {
  if (&panel == &block.panels.back()) return block.weights->At(block.panels[0], block.next_weight);
  return block.weights->At((&panel)[1], block.segments[0].first_weight);
}

/// By Winograd's F(kOutputs, kTaps), of which F(1, 1) is the direct form.
template <int32 kOutputs, int32 kTaps>
HWY_FLATTEN void MultiplyBlock(const Block &block) {
  const int32 num_tiles = DivideUp(block.num_rows, kTileRows);
  float *sums = block.sums;
  PanelWriter::Row rows[kTileRows * kOutputs];
  for (const PackedMatrix::Panel &panel : block.panels) {
    const PanelWriter writer(*block.epilogue, panel, block.out);
    // The tiles share the fetching of the next panel. Where they are few, each takes two lines.
    const int64 stride =
        std::min<int64>(DivideUp(panel.width, num_tiles), (kTaps == 1 ? 2 : 1) * kCacheLine);
    for (int32 tile = 0, first = 0, height = 0; tile < num_tiles; ++tile, first += height) {
      height = kTaps == 1 ? RowsOfNextTile(block.num_rows - first) : kTileRows;
      const int32 to_write = block.finish ? std::min(height, block.num_rows - first) : 0;
      for (int32 i = 0; i < to_write * kOutputs; ++i) {
        const int32 at = (block.first_row + first) * kOutputs + i;
        rows[i] = writer.Open(kTaps == 1 ? at : block.groups->targets[at]);
      }
      const TileWork work = {block.segments,
                             first,
                             block.depth_stride,
                             block.weights->At(panel, 0),
                             Upcoming(block, panel) + tile * stride * block.depth,
                             stride,
                             block.resume,
                             sums};
      if constexpr (kTaps > 1) {
        SumTileAtPoints<kOutputs, kTaps>(block, panel.width, work);
      } else if (tile == 0 || height < kTileRows || stride > kCacheLine) {
        WithTileShape(height, panel.width, [&]<int32 kRows, int32 kVectors>() HWY_ATTR {
          SumTile<kRows, kVectors, 1, true>(work);
        });
      } else {
        SumTileOfWidth<1>(panel.width, work);
      }
      if (to_write > 0) WriteTile<kOutputs, kTaps>(writer, sums, to_write, rows);
      if (block.resume || !block.finish) sums += (kOutputs + kTaps - 1) * kTileSize;
    }
  }
}

void MultiplyAnyBlock(const Block &block) {
  if (block.groups == nullptr) return MultiplyBlock<1, 1>(block);
  WithFilter(*block.groups, [&]<int32 kOutputs, int32 kTaps>()
                                HWY_ATTR { MultiplyBlock<kOutputs, kTaps>(block); });
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {

HWY_EXPORT(GetTileShape);
HWY_EXPORT(PackPanel);
HWY_EXPORT(TransformAnyRows);
HWY_EXPORT(MultiplyAnyBlock);

TileShape GetTileShape() { return HWY_DYNAMIC_DISPATCH(GetTileShape)(); }

void PackPanel(CuConstView from, bool transpose, BaseFloat alpha, CuView to) {
  HWY_DYNAMIC_DISPATCH(PackPanel)(from, transpose, alpha, to);
}

void TransformRows(const RowTransform &transform) {
  HWY_DYNAMIC_DISPATCH(TransformAnyRows)(transform);
}

void MultiplyBlock(const Block &block) { HWY_DYNAMIC_DISPATCH(MultiplyAnyBlock)(block); }

}  // namespace nnetkit::cpu
#endif
