// The micro-kernel of products in int8 and bfloat16, and its loop over a block.

#include "cudamatrix/cpu/low-precision-tiles.h"

#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/low-precision-tiles.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/amx-tiles-inl.h"
#include "cudamatrix/cpu/dot-products-inl.h"
#include "cudamatrix/cpu/panel-writer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

/// Addresses that later tiles need. A tile takes so little time that to fetch them all at once
/// would stall it, so they are spread over its iterations.
class FetchList {
 public:
  static constexpr int32 kCapacity = 256;

  void Add(const float *address) {
    if (size_ < kCapacity) addresses_[size_++] = address;
  }
  void Clear() { size_ = 0; }
  std::span<const float *const> View() const { return {addresses_, static_cast<size_t>(size_)}; }

 private:
  const float *addresses_[kCapacity];
  int32 size_ = 0;
};

/// One pass over one tile.
struct TileWork {
  const ConvertedRow *rows;
  int32 iterations;  ///< Words; or for Dot::kPairs, groups of them.
  const float *weights;
  const float *code_sums;
  std::span<const float *const> to_fetch;
  bool resume;
  float *sums;
};

/// The micro-kernel:  sums (+)= scale * (codes . weights) + offset * code_sums.
template <Dot kDot, int32 kRows, int32 kVectors>
HWY_NOINLINE void SumTile(const TileWork &work) {
  Words sums[kRows][kVectors];
  const int32 *rows[kRows];
  HWY_UNROLL(8)
  for (int32 r = 0; r < kRows; ++r) {
    rows[r] = work.rows[r].words;
    HWY_UNROLL(4)
    for (int32 v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(Ints());
  }
  const float *weights = work.weights;
  const float *const *fetch = work.to_fetch.data();
  const int64 iterations = work.iterations;
  const int64 num_fetches = std::ssize(work.to_fetch);
  const auto fetch_next = [&]() __attribute__((always_inline)) {
    HWY_UNROLL(4)
    for (int64 c = 0; c < kFetchedAtOnce; c += kCacheLine) PrefetchToLevel2(*fetch + c);
    ++fetch;
  };
  if constexpr (kDot == Dot::kPairs) {
    const float *const *const last = fetch + num_fetches;
    for (int64 k = 0; k < iterations * kGroupedWords; k += kGroupedWords) {
      if (fetch != last) fetch_next();
      PrefetchWeights<kLanes * kVectors *(kGroupedWords + 1)>(weights);
      AddGroups(sums, rows, k, weights);
      weights += kLanes * kVectors * (kGroupedWords + 1);
    }
  } else {
    // In iterations, from one fetch to the next.
    const int64 interval = std::max(work.iterations / static_cast<int32>(num_fetches + 1), 1);
    const int64 last_fetch = interval * (num_fetches - 1);
    int64 k = 0;
    do {
      const int64 end = k <= last_fetch ? k + interval : iterations;
      if (k <= last_fetch) fetch_next();
      do {
        Words panel_row[kVectors];
        HWY_UNROLL(4)
        for (int32 v = 0; v < kVectors; ++v)
          panel_row[v] = hn::BitCast(Ints(), hn::Load(kFloats, weights + v * kLanes));
        PrefetchWeights<kVectors * kLanes>(weights);
        weights += kVectors * kLanes;
        HWY_UNROLL(8)
        for (int32 r = 0; r < kRows; ++r) {
          const Words x = hn::Set(Ints(), rows[r][k]);
          HWY_UNROLL(4)
          for (int32 v = 0; v < kVectors; ++v)
            sums[r][v] = AddDot<kDot>(sums[r][v], x, panel_row[v]);
        }
      } while (++k < end);
    } while (k < iterations);
  }

  float *const tile = work.sums;
  const ConvertedRow *const inputs = work.rows;
  Vec code_sums[kVectors];
  HWY_UNROLL(4)
  for (int32 v = 0; v < kVectors; ++v)
    code_sums[v] = hn::LoadU(kFloats, work.code_sums + v * kLanes);
  const auto store = [&](bool resume) HWY_ATTR __attribute__((always_inline)) {
    HWY_UNROLL(8)
    for (int32 r = 0; r < kRows; ++r) {
      const Vec scale = Splat(inputs[r].scale), offset = Splat(inputs[r].offset);
      HWY_UNROLL(4)
      for (int32 v = 0; v < kVectors; ++v) {
        float *to = tile + r * kMaxWidth + v * kLanes;
        const Vec before = resume ? hn::Load(kFloats, to) : hn::Zero(kFloats);
        hn::Store(IsInt8(kDot) ? hn::MulAdd(hn::ConvertTo(kFloats, sums[r][v]), scale,
                                            hn::MulAdd(code_sums[v], offset, before))
                               : hn::BitCast(kFloats, sums[r][v]) + before,
                  kFloats, to);
      }
    }
  };
  work.resume ? store(true) : store(false);
}

using TileKernel = void (*)(const TileWork &);

/// For tiles of 2, 4 and 6 rows.
template <Dot kDot, int32 kVectors = kMaxVectors>
std::array<TileKernel, 3> KernelsOfWidth(int32 width) {
  if constexpr (kVectors > 1) {
    if (width < kVectors * kLanes) return KernelsOfWidth<kDot, kVectors - 1>(width);
  }
  return {SumTile<kDot, 2, kVectors>, SumTile<kDot, 4, kVectors>, SumTile<kDot, 6, kVectors>};
}

HWY_FLATTEN void MultiplyLowPrecisionBlock(const LowPrecisionBlock &block) {
  const LowPrecisionWeights &weights = *block.weights;
#if HWY_TARGET == HWY_AVX3
  if (weights.dot == Dot::kAmxInt8) return AmxBlock<Dot::kAmxInt8>(block).Run();
  if (IsAmx(weights.dot)) return AmxBlock<Dot::kAmxBf16>(block).Run();
#endif
  const int32 num_tiles = DivideUp(block.rows.Size(), kTileRows);
  const int64 num_passes = weights.NumPasses();
  std::span<const float *const> input = block.to_fetch;
  const size_t input_share = DivideUp(std::ssize(input), num_tiles * std::ssize(block.panels));
  HWY_ALIGN float sums[kTileSize];
  FetchList fetch;
  for (const PackedMatrix::Panel &panel : block.panels) {
    std::array<TileKernel, 3> kernels{};
    WithDot(weights.dot, [&]<Dot kDot>() { kernels = KernelsOfWidth<kDot>(panel.width); });
    const PanelWriter writer(*block.epilogue, panel, block.out, weights.offsets.data());
    const PackedMatrix::Panel &next =
        &panel == &block.panels.back() ? block.panels[0] : (&panel)[1];
    const int64 weights_share =
        DivideUp(int64{next.width} * weights.words.Depth(), int64{num_tiles} * kFetchedAtOnce);
    const float *next_weights = weights.words.At(next, 0);
    for (int32 first = 0, height = 0; first < block.rows.Size(); first += height) {
      height = RowsOfNextTile(block.rows.Size() - first);
      const TileKernel kernel = kernels[height / 2 - 1];
      const int32 count = std::min(height, block.rows.Size() - first);
      PanelWriter::Row rows[kTileRows];
      fetch.Clear();
      for (int32 r = 0; r < count; ++r) {
        const int32 row = block.rows.begin + first + r;
        rows[r] = writer.Find(row, block.addends[row]);
        if (rows[r].addend != nullptr) fetch.Add(rows[r].addend);
      }
      for (int32 r = 0; r < count; ++r) fetch.Add(rows[r].out);
      for (size_t i = 0; i < input_share && !input.empty(); ++i, input = input.subspan(1))
        fetch.Add(input[0]);
      for (int64 i = 0; i < weights_share; ++i, next_weights += kFetchedAtOnce)
        fetch.Add(next_weights);

      std::span<const float *const> to_fetch = fetch.View();
      const size_t share =
          num_passes == 1 ? to_fetch.size() : DivideUp(std::ssize(to_fetch), num_passes);
      for (int32 pass = 0; pass < num_passes; ++pass) {
        const int32 s = weights.SpanOfPass(pass);
        const int32 words = NumWords(weights.dot, weights.spans[s].width);
        const size_t fetches = std::min({share, to_fetch.size(), static_cast<size_t>(words)});
        kernel({&block.inputs[int64{pass} * num_tiles * kTileRows + first],
                weights.dot == Dot::kPairs ? words / kGroupedWords : words,
                weights.words.At(panel, weights.spans[s].first_word),
                &weights.code_sums.View()(s, panel.first_col), to_fetch.first(fetches), pass > 0,
                sums});
        to_fetch = to_fetch.subspan(fetches);
      }
      writer.WriteTile(sums, weights.scales.data() + panel.first_col, {rows, rows + count});
    }
  }
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit::cpu {

HWY_EXPORT(MultiplyLowPrecisionBlock);

void MultiplyLowPrecisionBlock(const LowPrecisionBlock &block) {
  HWY_DYNAMIC_DISPATCH(MultiplyLowPrecisionBlock)(block);
}

}  // namespace nnetkit::cpu
#endif
