#include "cudamatrix/cpu/product-tiles.h"

#include <algorithm>
#include <cstring>

#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/product-tiles.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

constexpr Floats kFloats;
/// 6 x 4 sums fit in 32 registers beside their operands, 6 x 2 in 16.
constexpr int32 kMaxVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64 kMaxWidth = kMaxVectors * kLanes;
constexpr int64 kTileSize = kTileRows * kMaxWidth;
constexpr int64 kCacheLine = 64 / sizeof(float);

HWY_INLINE void PrefetchToLevel2(const float *address) { __builtin_prefetch(address, 0, 2); }

TileShape GetTileShape() { return {kLanes, kMaxVectors}; }

/// Four rows of `from`, from `row` on, become four columns of `to`.
template <class At>
HWY_INLINE void TransposeFour(CuConstView from, int32 row, At at, float alpha, CuView to) {
  const auto load = [&](int32 i) HWY_ATTR { return Splat(alpha) * at.Load(from.Row(row + i)); };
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
      for (int32 k = first; k < end; ++k) to(k, c) = alpha * from(c, k);
    }
  }
}

/// sum_i weights[i] * values[i].
template <int32 kCount>
HWY_INLINE Vec Combine(const float *weights, const Vec (&values)[kCount]) {
  Vec sum = hn::Mul(Splat(weights[0]), values[0]);
  HWY_UNROLL(8)
  for (int32 i = 1; i < kCount; ++i) sum = hn::MulAdd(Splat(weights[i]), values[i], sum);
  return sum;
}

template <int32 kFrom, int32 kTo>
HWY_FLATTEN void TransformRows(const RowTransform transform) {
  const Winograd::Coefficients coefficients = *transform.coefficients;
  ForVectors(0, transform.size, [&](auto at) {
    Vec values[kFrom];
    HWY_UNROLL(8)
    for (int32 i = 0; i < kFrom; ++i) {
      values[i] = at.Load(transform.from[i]);
      hwy::Prefetch(transform.upcoming[i] + at.offset);
    }
    HWY_UNROLL(8)
    for (int32 p = 0; p < kTo; ++p) {
      at.Store(Combine(coefficients[p].data(), values), transform.to[p]);
    }
  });
}

void TransformAnyRows(const RowTransform &transform) {
  if (transform.num_to == 5) {
    transform.num_from == 2 ? TransformRows<2, 5>(transform) : TransformRows<5, 5>(transform);
  } else {
    transform.num_from == 3 ? TransformRows<3, 6>(transform) : TransformRows<6, 6>(transform);
  }
}

/// One tile's share of a block.
struct TileWork {
  std::span<const Segment> segments;
  int32 first_row;
  int64 depth_stride;
  const float *weights;
  /// Weights that a later tile needs, fetched a little at each step.
  const float *upcoming;
  int64 upcoming_step;
  bool resume;
  float *sums;
};

/// The micro-kernel:  sums (+)= rows * weights.
template <int32 kVectors>
HWY_NOINLINE void SumTile(const TileWork &work) {
  float *const tile = work.sums;
  Vec sums[kTileRows][kVectors];
  HWY_UNROLL(32)
  for (int32 i = 0; i < kTileRows * kVectors; ++i) {
    const float *from = tile + i / kVectors * kMaxWidth + i % kVectors * kLanes;
    sums[i / kVectors][i % kVectors] = work.resume ? hn::Load(kFloats, from) : hn::Zero(kFloats);
  }
  const float *weights = work.weights;
  const float *upcoming = work.upcoming;
  for (const Segment &segment : work.segments) {
    const float *rows[kTileRows];
    HWY_UNROLL(8)
    for (int32 r = 0; r < kTileRows; ++r) rows[r] = segment.rows[work.first_row + r];
    const int64 end = segment.depth * work.depth_stride;
    HWY_UNROLL(4)
    for (int64 k = 0; k != end; k += work.depth_stride) {
      PrefetchToLevel2(upcoming);
      upcoming += work.upcoming_step;
      Vec panel_row[kVectors];
      HWY_UNROLL(4)
      for (int32 v = 0; v < kVectors; ++v) panel_row[v] = hn::Load(kFloats, weights + v * kLanes);
      weights += kVectors * kLanes;
      HWY_UNROLL(8)
      for (int32 r = 0; r < kTileRows; ++r) {
        const Vec x = Splat(rows[r][k]);
        HWY_UNROLL(4)
        for (int32 v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, panel_row[v], sums[r][v]);
      }
    }
  }
  HWY_UNROLL(32)
  for (int32 i = 0; i < kTileRows * kVectors; ++i) {
    float *to = tile + i / kVectors * kMaxWidth + i % kVectors * kLanes;
    hn::Store(sums[i / kVectors][i % kVectors], kFloats, to);
  }
}

template <int32 kVectors = kMaxVectors>
HWY_INLINE void SumTileOfWidth(int32 width, const TileWork &work) {
  if constexpr (kVectors > 1) {
    if (width < kVectors * kLanes) return SumTileOfWidth<kVectors - 1>(width, work);
  }
  SumTile<kVectors>(work);
}

/// Applies the epilogue to one panel's columns of the output.
class PanelWriter {
 public:
  PanelWriter(const Block &block, const PackedMatrix::Panel &panel)
      : addend_(block.epilogue->addend),
        addend_scale_(block.epilogue->addend_scale),
        relu_(block.epilogue->relu),
        first_col_(panel.first_col),
        width_(std::min(panel.width, block.out.cols - panel.first_col)),
        out_(block.out) {
    Take(block.epilogue->bias, 0, bias_);
    Take(block.epilogue->scale, 1, scale_);
    Take(block.epilogue->offset, 0, offset_);
  }

  int64 Width() const { return width_; }

  struct Row {
    float *out = nullptr;
    const float *addend = nullptr;
  };

  /// Starts to fetch the row, which then arrives while its tile is summed.
  HWY_INLINE Row Open(int32 row) const {
    if (row == kNoRow) return {};
    const float *addend = addend_.matrix.Empty() ? nullptr : addend_.Row(row);
    const Row result = {out_.Row(row) + first_col_, addend ? addend + first_col_ : nullptr};
    for (int64 c = 0; c < width_; c += kCacheLine) {
      PrefetchToLevel2(result.out + c);
      if (addend != nullptr) PrefetchToLevel2(result.addend + c);
    }
    return result;
  }

  template <class At>
  HWY_INLINE void Write(Vec sum, const Row &row, At at) const {
    if (row.out == nullptr) return;
    Vec y = sum + at.Load(bias_);
    if (relu_) y = hn::IfThenZeroElse(hn::Lt(y, hn::Zero(kFloats)), y);  // Keeps a NaN.
    y = hn::MulAdd(y, at.Load(scale_), at.Load(offset_));
    if (row.addend != nullptr) {
      y = hn::MulAdd(at.Load(row.addend), Splat(addend_scale_), y);
    }
    at.Store(y, row.out);
  }

 private:
  void Take(CuConstVectorView values, float otherwise, float *to) const {
    std::fill_n(to, kMaxWidth, otherwise);
    if (!values.Empty()) std::copy_n(values.data + first_col_, width_, to);
  }

  HWY_ALIGN float bias_[kMaxWidth];
  HWY_ALIGN float scale_[kMaxWidth];
  HWY_ALIGN float offset_[kMaxWidth];
  MappedRows addend_;
  float addend_scale_;
  bool relu_;
  int32 first_col_;
  int32 width_;
  CuView out_;
};

/// Turns one row of each point's tile into output rows.
template <int32 kPoints, int32 kOutputs>
HWY_INLINE void WriteGroup(const Block &block, const PanelWriter &writer, const float *sums,
                           const PanelWriter::Row *rows) {
  ForVectors(0, writer.Width(), [&](auto at) {
    Vec values[kPoints];
    HWY_UNROLL(8)
    for (int32 p = 0; p < kPoints; ++p) values[p] = at.Load(sums + p * kTileSize);
    HWY_UNROLL(4)
    for (int32 k = 0; k < kOutputs; ++k) {
      const Vec sum = kPoints == 1 ? values[0] : Combine(block.winograd->output[k].data(), values);
      writer.Write(sum, rows[k], at);
    }
  });
}

/// Where the weights that follow `panel`'s lie: in the next panel, or else deeper in the first.
const float *Upcoming(const Block &block, const PackedMatrix::Panel &panel, int32 point) {
  const PackedMatrix &weights = *block.weights;
  if (&panel != &block.panels.back()) return weights.At((&panel)[1], point, block.depth_begin);
  return weights.At(block.panels[0], point, block.depth_end % weights.Depth());
}

template <int32 kPoints>
HWY_FLATTEN void MultiplyBlock(const Block &block) {
  constexpr int32 kOutputs = kPoints == 1 ? 1 : Winograd::kOutputs;
  const bool resume = block.depth_begin > 0;
  const bool finish = block.depth_end == block.weights->Depth();
  const int32 num_tiles = DivideUp(block.num_rows, kTileRows);
  float *sums = block.sums;
  for (const PackedMatrix::Panel &panel : block.panels) {
    const PanelWriter writer(block, panel);
    const int64 step = std::min<int64>(DivideUp(panel.width, num_tiles), kCacheLine);
    for (int32 tile = 0; tile < num_tiles; ++tile) {
      const int32 first = tile * kTileRows;
      const int32 to_write = finish ? std::min(kTileRows, block.num_rows - first) : 0;
      PanelWriter::Row rows[kTileRows * kOutputs];
      for (int32 i = 0; i < to_write * kOutputs; ++i) {
        const int32 at = (block.first_row + first) * kOutputs + i;
        rows[i] = writer.Open(kPoints == 1 ? at : block.targets[at]);
      }
      const int64 fetched = tile * step * (block.depth_end - block.depth_begin);
      for (int32 p = 0; p < kPoints; ++p) {
        SumTileOfWidth(panel.width,
                       {kPoints == 1 ? block.segments : block.segments.subspan(p, 1), first,
                        block.depth_stride, block.weights->At(panel, p, block.depth_begin),
                        Upcoming(block, panel, p) + fetched, step, resume, sums + p * kTileSize});
      }
      for (int64 r = 0; r < to_write; ++r) {
        WriteGroup<kPoints, kOutputs>(block, writer, sums + r * kMaxWidth, rows + r * kOutputs);
      }
      if (resume || !finish) sums += kPoints * kTileSize;
    }
  }
}

void MultiplyAnyBlock(const Block &block) {
  if (block.winograd == nullptr) return MultiplyBlock<1>(block);
  block.winograd->points == 5 ? MultiplyBlock<5>(block) : MultiplyBlock<6>(block);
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
