// What products of all precisions share: the size of a tile, and how it is stored.

// Highway includes this file once for each target.
#if defined(NNETKIT_CPU_PANEL_WRITER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNETKIT_CPU_PANEL_WRITER_INL_H
#undef NNETKIT_CPU_PANEL_WRITER_INL_H
#else
#define NNETKIT_CPU_PANEL_WRITER_INL_H
#endif

#include <cmath>

#include "cudamatrix/cpu/product-tiles.h"
#include "cudamatrix/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {

inline constexpr Floats kFloats;
/// 6 x 4 sums fit in 32 registers beside their operands, 6 x 2 in 16.
inline constexpr int32 kMaxVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr int64 kMaxWidth = kMaxVectors * kLanes;
inline constexpr int64 kTileSize = kTileRows * kMaxWidth;
inline constexpr int64 kCacheLine = 64 / sizeof(float);

HWY_INLINE void PrefetchToLevel2(const float *address) { __builtin_prefetch(address, 0, 2); }

/// Asks for the weights a little further on in their panel. A product of few rows reads each weight
/// only once or twice, and would otherwise wait for it: the processor's own fetching stops at
/// pages.
template <int64 kCount>
HWY_INLINE void PrefetchWeights(const float *weights) {
  constexpr int64 kAhead = 768;
  HWY_UNROLL(32)
  for (int64 c = 0; c < kCount; c += kCacheLine) __builtin_prefetch(weights + kAhead + c, 0, 3);
}

/// The rows of the next tile, when `left` rows remain: 2, 3, 4 or 6. A tile of few rows waits for
/// its weights, so 7 rows are cut as 4 + 3, and 8 as 4 + 4.
inline int32 RowsOfNextTile(int32 left) {
  if (left == 7 || left == 8) return 4;
  return left > 4 ? kTileRows : std::max(left, 2);
}

/// Calls work.operator()<rows, vectors>() for a tile of that height and width.
template <int32 kVectors = kMaxVectors>
HWY_INLINE auto WithTileShape(int32 rows, int32 width, const auto &work) {
  if constexpr (kVectors > 1) {
    if (width < kVectors * kLanes) return WithTileShape<kVectors - 1>(rows, width, work);
  }
  if (rows == kTileRows) return work.template operator()<kTileRows, kVectors>();
  if (rows == 4) return work.template operator()<4, kVectors>();
  if (rows == 3) return work.template operator()<3, kVectors>();
  return work.template operator()<2, kVectors>();
}

/// A tile's worth of one value.
template <int32 kValue>
inline constexpr auto kFilledTile = [] {
  std::array<float, kTileSize> tile{};
  tile.fill(kValue);
  return tile;
}();

/// Applies the epilogue to one panel's columns of the output.
class PanelWriter {
 public:
  HWY_INLINE PanelWriter(const cu::Epilogue &epilogue, const PackedMatrix::Panel &panel, CuView out)
      : addend_(epilogue.addend),
        addend_scale_(epilogue.addend_scale),
        floor_(epilogue.relu ? 0 : -INFINITY),
        first_col_(panel.first_col),
        width_(std::min(panel.width, out.cols - panel.first_col)),
        bias_(PanelsPartOr<0>(epilogue.bias)),
        scale_(PanelsPartOr<1>(epilogue.scale)),
        offset_(PanelsPartOr<0>(epilogue.offset)),
        out_(out) {}

  int64 Width() const { return width_; }

  struct Row {
    float *out = nullptr;
    const float *addend = nullptr;
  };

  HWY_INLINE Row Find(int32 row, const float *addend) const {
    return {out_.Row(row) + first_col_, addend ? addend + first_col_ : nullptr};
  }

  /// Also starts to fetch the row, which then arrives while its tile is summed.
  HWY_INLINE Row Open(int32 row) const {
    if (row == kNoRow) return {};
    const Row result = Find(row, addend_.matrix.Empty() ? nullptr : addend_.Row(row));
    for (int64 c = 0; c < width_; c += kCacheLine) {
      PrefetchToLevel2(result.out + c);
      if (result.addend != nullptr) PrefetchToLevel2(result.addend + c);
    }
    return result;
  }

  /// The epilogue of one vector's columns. As a local copy it can stay in registers.
  struct Columns {
    HWY_INLINE Vec Activate(Vec biased) const {
      return hn::MulAdd(AtLeast(biased, floor), scale, offset);
    }

    template <class At>
    HWY_INLINE void Write(Vec biased, const Row &row, At at) const {
      if (row.out == nullptr) return;
      Vec y = Activate(biased);
      if (row.addend != nullptr) y = hn::MulAdd(at.Load(row.addend), addend_scale, y);
      at.Store(y, row.out);
    }

    Vec bias, floor, scale, offset, addend_scale;
  };

  template <class At>
  HWY_INLINE Columns ColumnsAt(At at) const {
    return {at.Load(bias_), Splat(floor_), at.Load(scale_), at.Load(offset_), Splat(addend_scale_)};
  }

 private:
  template <int32 kIfAbsent>
  HWY_INLINE const float *PanelsPartOr(CuConstVectorView values) const {
    return values.Empty() ? kFilledTile<kIfAbsent>.data() : values.data + first_col_;
  }

  MappedRows addend_;
  float addend_scale_;
  float floor_;
  int32 first_col_;
  int32 width_;
  const float *bias_;
  const float *scale_;
  const float *offset_;
  CuView out_;
};

}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
