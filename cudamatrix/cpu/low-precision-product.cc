// Cuts a product in int8 or bfloat16 into blocks, and converts each block's input.

#include "cudamatrix/cpu/low-precision-product.h"

#include <algorithm>
#include <bit>

#include "cudamatrix/cpu/blocks.h"
#include "cudamatrix/cpu/low-precision-tiles.h"
#include "cudamatrix/cpu/product-blocks.h"
#include "matrix/error.h"

namespace nnetkit::cpu {
namespace {

/// A block's input, as floats, shares the second-level cache with its codes and the weights.
struct BlockLimits {
  int32 tile_rows;
  int32 floats;
  int32 fewest_tiles;
  int32 most_tiles;
};
constexpr BlockLimits kOnVectors = {kTileRows, 72 << 10, 8, 48};
constexpr BlockLimits kOnAmx = {2 * kAmxSide, 96 << 10, 8, 16};
BlockLimits BlockingOf(Dot dot) { return IsAmx(dot) ? kOnAmx : kOnVectors; }

constexpr int64 kMultiplicationsPerTask = 1 << 21;

/// The rows of input that a block of the output reads, each listed once.
class BlockInput {
 public:
  BlockInput(std::span<const MappedRows> taps, const LowPrecisionWeights &weights)
      : dot_(weights.dot) {
    for (const int32 depth : weights.spans) {
      Span &span = spans_.emplace_back();
      int32 left = depth;
      while (left > 0 && span.widths.size() < taps.size()) {
        span.widths.push_back(taps[span.widths.size()].matrix.cols);
        left -= span.widths.back();
      }
      if (left != 0) Fail("Product: its taps do not make up the spans of its prepared weights");
      span.taps = taps.first(span.widths.size());
      span.stride = IsAmx(dot_) ? AmxStride(NumWords(dot_, depth)) : NumWords(dot_, depth);
      taps = taps.subspan(span.widths.size());
    }
  }

  /// Finds the rows, and lists their addresses for a kernel to fetch.
  void Find(IndexRange rows) {
    pieces_.clear();
    slots_.clear();
    to_fetch_.clear();
    seen_.assign(std::bit_ceil(2 * spans_.size() * rows.Size()), {});
    num_rows_ = 0;
    num_outputs_ = rows.Size();
    const int32 tile_rows = BlockingOf(dot_).tile_rows;
    for (Span &span : spans_) {
      span.first_piece = pieces_.size();
      span.rows.begin = num_rows_;
      for (int32 r = 0; r < DivideUp(rows.Size(), tile_rows) * tile_rows; ++r)
        slots_.push_back(r < rows.Size() ? SlotOf(span, rows.begin + r) : slots_.back());
      span.rows.end = num_rows_;
    }
  }

  std::span<const float *const> ToFetch() const { return to_fetch_; }

  /// Returns the converted row of each span and row of the block, for whole tiles.
  std::span<const ConvertedRow> Convert() {
    int64 words = kSpareWords;
    for (const Span &span : spans_) {
      // AMX loads whole registers, whose last rows may lie beyond the span's.
      words += int64{span.rows.Size() + (IsAmx(dot_) ? kAmxSide : 0)} * span.stride;
    }
    ForScatteredRows([&](size_t, int32, int32 stride) { words += int64{kAmxSide} * stride; });
    if (words > words_.Size()) words_ = CuArray<int32>(words);
    rows_.resize(num_rows_);
    int32 *next = words_.View().data;
    for (const Span &span : spans_) {
      const std::span rows = std::span(rows_).subspan(span.rows.begin, span.rows.Size());
      for (ConvertedRow &row : rows) row.words = std::exchange(next, next + span.stride);
      ConvertInputs(dot_, span.widths, pieces_.data() + span.first_piece, rows);
    }
    by_output_.resize(slots_.size());
    for (size_t i = 0; i < slots_.size(); ++i) by_output_[i] = rows_[slots_[i]];
    ForScatteredRows([&](size_t first, int32 count, int32 stride) {
      for (ConvertedRow &row : std::span(by_output_).subspan(first, count)) {
        std::copy_n(row.words, stride, next);
        row.words = std::exchange(next, next + stride);
      }
    });
    return by_output_;
  }

 private:
  struct Span {
    std::span<const MappedRows> taps;
    std::vector<int32> widths;
    int32 stride = 0;  ///< In words, from one converted row to the next.
    /// The rows that this span is the first to read, and where their pieces are listed.
    IndexRange rows;
    size_t first_piece = 0;
  };

  struct Seen {
    const float *row = nullptr;
    int32 width = 0;  ///< 0 for a free place.
    int32 slot = 0;
  };

  /// AMX loads 16 evenly spaced rows at once. Calls visit(first of slots_, count, stride) for each
  /// such group whose rows are not, as where two utterances meet.
  void ForScatteredRows(const auto &visit) const {
    const auto has_gap = [](int32 slot, int32 next) { return next != slot + 1; };
    for (size_t s = 0; IsAmx(dot_) && s < spans_.size(); ++s) {
      for (int32 r = 0; r < num_outputs_; r += kAmxSide) {
        const size_t first = s * slots_.size() / spans_.size() + r;
        const int32 count = std::min(kAmxSide, num_outputs_ - r);
        const std::span group = std::span(slots_).subspan(first, count);
        if (std::ranges::adjacent_find(group, has_gap) != group.end())
          visit(first, count, spans_[s].stride);
      }
    }
  }

  int32 SlotOf(const Span &span, int32 row) {
    if (spans_.size() > 1 && span.taps.size() == 1) {
      Seen &seen = PlaceOf(span.taps[0].Row(row), span.widths[0]);
      if (seen.width != 0) return seen.slot;
      seen = {span.taps[0].Row(row), span.widths[0], num_rows_};
    }
    for (const MappedRows &tap : span.taps) pieces_.push_back(tap.Row(row));
    if (IsAmx(dot_)) return num_rows_++;  // Fetching would hold up its own loads.
    // The earlier taps of a span mostly read what its last one did for the rows before.
    for (int32 c = 0; pieces_.back() != nullptr && c < span.widths.back(); c += kFetchedAtOnce)
      to_fetch_.push_back(pieces_.back() + c);
    return num_rows_++;
  }

  /// In a hash table with open addressing.
  Seen &PlaceOf(const float *row, int32 width) {
    constexpr uint64 kGoldenRatio = 0x9e3779b97f4a7c15;
    for (uint64 i = std::bit_cast<uintptr_t>(row) * kGoldenRatio >> 40U;; ++i) {
      Seen &seen = seen_[i & (seen_.size() - 1)];
      if (seen.width == 0 || (seen.row == row && seen.width == width)) return seen;
    }
  }

  Dot dot_;
  std::vector<Span> spans_;
  int32 num_outputs_ = 0;  ///< Rows of the block.
  int32 num_rows_ = 0;     ///< Of input.
  std::vector<Seen> seen_;
  std::vector<const float *> pieces_;
  std::vector<const float *> to_fetch_;
  std::vector<int32> slots_;  ///< Of rows_, for each span and row of the block.
  CuArray<int32> words_;
  std::vector<ConvertedRow> rows_;
  std::vector<ConvertedRow> by_output_;
};

}  // namespace

LowPrecisionWeights::LowPrecisionWeights(CuConstView weights, std::span<const int32> span_widths,
                                         Dot chosen)
    : PreparedWeights(CuMatrix::ShapeOnly(weights.rows, weights.cols)),
      dot(chosen),
      spans(span_widths.begin(), span_widths.end()),
      scales(1, weights.rows + GetTileShape().lanes),
      code_sums(static_cast<int32>(spans.size()), scales.NumCols()) {
  int32 depth = 0;
  for (const int32 span : spans) depth += NumWeightWords(dot, span);
  CuMatrix rows(weights.rows, depth + kSpareWords, Init::kUndefined);
  Blocks(weights.rows, weights.cols).Run([&](int64, int64 begin, int64 end) {
    std::vector<float> sums(spans.size());
    for (int64 r = begin; r < end; ++r) {
      scales.View()(0, r) = ConvertWeightRow(dot, spans, weights.Row(r),
                                             reinterpret_cast<int32 *>(rows.View().Row(r)), sums);
      for (int32 s = 0; s < code_sums.NumRows(); ++s) code_sums.View()(s, r) = sums[s];
    }
  });
  words = PackedMatrix(rows.View().ColRange(0, depth), true, 1, IsAmx(dot) ? 2 : INT32_MAX);
}

void Multiply(const cu::Product &product, const LowPrecisionWeights &weights) {
  const int32 widest = *std::max_element(weights.spans.begin(), weights.spans.end());
  const BlockLimits blocking = BlockingOf(weights.dot);
  const int32 tile_rows = blocking.tile_rows;
  const int32 block_tiles =
      std::clamp(blocking.floats / widest / tile_rows, blocking.fewest_tiles, blocking.most_tiles);
  constexpr int32 kBlocksInATask = 8;  // The input of each but the first is fetched ahead.
  ShareProduct(
      product.out.rows, tile_rows, weights.words, block_tiles * kBlocksInATask,
      static_cast<double>(product.weights.Size()) * product.out.rows / kMultiplicationsPerTask,
      [&](IndexRange rows, std::span<const PackedMatrix::Panel> panels) {
        const int32 size = DivideUp(DivideUp(rows.Size(), tile_rows),
                                    DivideUp(rows.Size(), block_tiles * tile_rows)) *
                           tile_rows;
        const auto block_at = [&](int32 first) {
          return IndexRange{first, std::clamp(rows.end, first, first + size)};
        };
        BlockInput input(product.taps, weights);
        input.Find(block_at(rows.begin));
        for (int32 first = rows.begin; first < rows.end; first += size) {
          const std::span<const ConvertedRow> converted = input.Convert();
          input.Find(block_at(first + size));
          MultiplyLowPrecisionBlock({block_at(first), converted, &weights, panels, input.ToFetch(),
                                     &product.epilogue, product.out});
        }
      });
}

}  // namespace nnetkit::cpu
