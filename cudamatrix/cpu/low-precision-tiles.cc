// The micro-kernel of products in 8 and 16 bits, and its loop over a block.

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

constexpr int64 kLinesInAFetch = kFetchedAtOnce / kCacheLine;

/// What a tile brings into the cache. It takes so little time that to fetch everything at once
/// would stall it, so the lines are spread over its iterations.
struct Fetches {
  const float *const *list;  ///< kFetchedAtOnce floats are fetched from each address.
  int64 lines;               ///< The lines of the list that remain.
  const float *weights;      ///< In the next panel.
  int64 weights_stride;      ///< In floats, for each row of the present panel.
};

/// One tile of a block.
struct Tile {
  const LowPrecisionWeights &weights;
  const PackedMatrix::Panel &panel;
  const PanelWriter &writer;
  const ConvertedRow *inputs;  ///< Of the first pass.
  int64 pass_stride;           ///< From one pass's inputs to the next one's.
  PanelWriter::Row rows[kTileRows];
  Fetches fetches;
  float *totals;  ///< Of the passes so far.
};

/// The micro-kernel:  sums = the words of each row . those of each of the panel's columns.
template <Dot kDot, int32 kRows, int32 kVectors>
HWY_INLINE void SumWords(const ConvertedRow *inputs, const float *weights, int64 num_words,
                         Fetches &fetches, Words (&sums)[kRows][kVectors]) {
  constexpr int64 kWidth = kVectors * kLanes;
  constexpr int64 kStep = kDot == Dot::kPairs ? kGroupedWords : 1;
  constexpr int64 kWeightRows = kDot == Dot::kPairs ? kGroupedWords + 1 : 1;
  const int32 *rows[kRows];
  HWY_UNROLL(8)
  for (int32 r = 0; r < kRows; ++r) {
    rows[r] = inputs[r].words;
    HWY_UNROLL(4)
    for (int32 v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(Ints());
  }
  int64 k = 0;
  do {
    if (fetches.lines > 0) {
      HWY_UNROLL(4)
      for (int64 i = 0; i < kWeightRows; ++i) {
        const uint64 line = --fetches.lines;
        PrefetchToLevel2(fetches.list[line / kLinesInAFetch] + line % kLinesInAFetch * kCacheLine);
      }
    }
    PrefetchToLevel2(fetches.weights);
    fetches.weights += kWeightRows * fetches.weights_stride;
    PrefetchWeights<kWeightRows * kWidth>(weights);
    if constexpr (kDot == Dot::kPairs) {
      AddGroups(sums, rows, k, weights);
    } else {
      Words panel_row[kVectors];
      HWY_UNROLL(4)
      for (int32 v = 0; v < kVectors; ++v)
        panel_row[v] = hn::BitCast(Ints(), hn::Load(kFloats, weights + v * kLanes));
      HWY_UNROLL(8)
      for (int32 r = 0; r < kRows; ++r) {
        const Words x = hn::Set(Ints(), rows[r][k]);
        HWY_UNROLL(4)
        for (int32 v = 0; v < kVectors; ++v) sums[r][v] = AddDot<kDot>(sums[r][v], x, panel_row[v]);
      }
    }
    weights += kWeightRows * kWidth;
  } while ((k += kStep) < num_words);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // Or GCC 12 keeps each sum twice in the loop, once for each of its types, and so spills them.
  HWY_UNROLL(32)
  for (int32 i = 0; kDot != Dot::kPairs && i < kRows * kVectors; ++i)
    asm volatile("" : "+v"(sums[i / kVectors][i % kVectors].raw));
#endif
}

/// Adds one pass to the tile, as  scale * sums + offset * code_sums.  The last pass's totals go
/// from their registers through the epilogue to the output.
template <Dot kDot, int32 kRows, int32 kVectors>
HWY_FLATTEN HWY_NOINLINE void MultiplyPass(Tile &tile, int32 pass) {
  const LowPrecisionWeights &weights = tile.weights;
  const int32 first_col = tile.panel.first_col, s = weights.SpanOfPass(pass);
  const ConvertedRow *const inputs = tile.inputs + pass * tile.pass_stride;
  Words sums[kRows][kVectors];
  Fetches fetches = tile.fetches;
  SumWords<kDot>(inputs, weights.words.At(tile.panel, weights.spans[s].first_word),
                 NumWords(kDot, weights.spans[s].width), fetches, sums);
  tile.fetches = fetches;

  const float *const earlier = pass == 0 ? kFilledTile<0>.data() : tile.totals;
  const float *const code_sums = &weights.code_sums.View()(s, first_col);
  Vec totals[kRows][kVectors];
  HWY_UNROLL(32)
  for (int64 i = 0; i < kRows * kVectors; ++i) {
    const int64 r = i / kVectors, v = i % kVectors;
    Vec before = Whole{r * kMaxWidth + v * kLanes}.Load(earlier);
    if (IsInt8(kDot))
      before = hn::MulAdd(Whole{v * kLanes}.Load(code_sums), Splat(inputs[r].offset), before);
    totals[r][v] = IsBf16(kDot) ? hn::BitCast(kFloats, sums[r][v]) + before
                                : hn::MulAdd(hn::ConvertTo(kFloats, sums[r][v]),
                                             Splat(inputs[r].scale), before);
  }
  if (pass + 1 < weights.NumPasses()) {
    HWY_UNROLL(32)
    for (int64 i = 0; i < kRows * kVectors; ++i) {
      const int64 r = i / kVectors, v = i % kVectors;
      Whole{r * kMaxWidth + v * kLanes}.Store(totals[r][v], tile.totals);
    }
    return;
  }
  const PanelWriter writer = tile.writer;
  const float *const scales = &weights.scales[first_col], *offsets = &weights.offsets[first_col];
  const auto write = [&](int64 v, auto at) HWY_ATTR {
    const PanelWriter::Columns columns = writer.ColumnsAt(at);
    const Vec scale = at.Load(scales), bias = columns.bias + at.Load(offsets);
    HWY_UNROLL(8)
    for (int64 r = 0; r < kRows; ++r)
      columns.Write(hn::MulAdd(totals[r][v], scale, bias), tile.rows[r], at);
  };
  constexpr int64 kLast = (kVectors - 1) * kLanes;
  HWY_UNROLL(4)
  for (int64 v = 0; v < kVectors - 1; ++v) write(v, Whole{v * kLanes});
  if (writer.Width() == kLast + kLanes) return write(kVectors - 1, Whole{kLast});
  write(kVectors - 1, Part{kLast, writer.Width() - kLast});
}

template <Dot kDot>
HWY_INLINE void MultiplyTiles(const LowPrecisionBlock &block) {
  constexpr int64 kMostInputFetches = 128;
  const LowPrecisionWeights &weights = *block.weights;
  const int32 num_rows = block.rows.Size(), num_tiles = DivideUp(num_rows, kTileRows);
  std::span<const float *const> input = block.to_fetch;
  const size_t input_share = std::min(
      DivideUp(std::ssize(input), num_tiles * std::ssize(block.panels)), kMostInputFetches);
  HWY_ALIGN float totals[kTileSize];
  const float *list[kMostInputFetches + 2 * kTileRows];
  for (const PackedMatrix::Panel &panel : block.panels) {
    const PanelWriter writer(*block.epilogue, panel, block.out);
    const int64 stride = std::min<int64>(DivideUp(panel.width, num_tiles), kCacheLine);
    const PackedMatrix::Panel &next =
        &panel == &block.panels.back() ? block.panels[0] : (&panel)[1];
    Tile tile = {.weights = weights,
                 .panel = panel,
                 .writer = writer,
                 .inputs = block.inputs.data(),
                 .pass_stride = int64{num_tiles} * kTileRows,
                 .fetches = {list, 0, weights.words.At(next, 0), stride},
                 .totals = totals};
    for (int32 first = 0, height = 0; first < num_rows; first += height) {
      height = RowsOfNextTile(num_rows - first);
      // The list is fetched from its end, so the tile's own rows come last in it.
      const size_t count = std::min(input_share, input.size());
      const float **end = list;
      for (const float *address : input.first(count)) *end++ = address;
      input = input.subspan(count);
      for (int32 r = 0; r < height; ++r) {
        const int32 row = block.rows.begin + first + r;
        tile.rows[r] =
            row < block.rows.end ? writer.Find(row, block.addends[row]) : PanelWriter::Row();
        if (tile.rows[r].out != nullptr) *end++ = tile.rows[r].out;
        if (tile.rows[r].addend != nullptr) *end++ = tile.rows[r].addend;
      }
      tile.fetches.lines = (end - list) * kLinesInAFetch;
      WithTileShape(height, panel.width, [&]<int32 kRows, int32 kVectors>() HWY_ATTR {
        for (int32 pass = 0; pass < weights.NumPasses(); ++pass)
          MultiplyPass<kDot, kRows, kVectors>(tile, pass);
      });
      tile.inputs += height;
    }
  }
}

HWY_FLATTEN void MultiplyLowPrecisionBlock(const LowPrecisionBlock &block) {
  const Dot dot = block.weights->dot;
#if HWY_TARGET == HWY_AVX3
  if (dot == Dot::kAmxInt8) return AmxBlock<Dot::kAmxInt8>(block).Run();
  if (IsAmx(dot)) return AmxBlock<Dot::kAmxBf16>(block).Run();
#endif
  WithDot(dot, [&]<Dot kDot>() HWY_ATTR { MultiplyTiles<kDot>(block); });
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
