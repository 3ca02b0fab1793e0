// Cuts a product in int8 or bfloat16 into blocks, and converts each block's input.

#include "cudamatrix/cpu/low-precision-product.h"

#include <algorithm>
#include <bit>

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

/// The rows of input that a block of the output reads, each listed once. Each thread keeps one, so
/// that a product of a few rows allocates nothing.
class BlockInput {
 public:
  void Start(std::span<const MappedRows> taps, const LowPrecisionWeights &weights) {
    weights_ = &weights;
    dot_ = weights.dot;
    widths_.clear();
    spans_.clear();
    for (const MappedRows &tap : taps) widths_.push_back(tap.matrix.cols);
    for (size_t end = 0; const LowPrecisionWeights::Span &span : weights.spans) {
      const size_t first = end;
      int32 left = span.width;
      while (left > 0 && end < taps.size()) left -= widths_[end++];
      if (left != 0) Fail("Product: its taps do not make up the spans of its prepared weights");
      const int32 words = NumWords(dot_, span.width);
      spans_.push_back({&span, taps.subspan(first, end - first),
                        std::span(widths_).subspan(first, end - first),
                        IsAmx(dot_) ? AmxStride(words) : words});
      scratch_.resize(
          std::max<size_t>(scratch_.size(), 2 * ScratchForRow(span.width) + kAlignment));
    }
  }

  /// Finds the rows, and if `will_fetch`, lists their addresses for a kernel to fetch.
  void Find(IndexRange rows, bool will_fetch) {
    pieces_.clear();
    slots_.clear();
    to_fetch_.clear();
    seen_.assign(spans_.size() > 1 ? std::bit_ceil(2 * spans_.size() * rows.Size()) : 0, {});
    num_rows_ = 0;
    num_outputs_ = rows.Size();
    const int32 tile_rows = BlockingOf(dot_).tile_rows;
    padded_outputs_ = DivideUp(rows.Size(), tile_rows) * tile_rows;
    for (Span &span : spans_) {
      span.first_piece = pieces_.size();
      span.rows.begin = num_rows_;
      for (int32 r = rows.begin; r < rows.end; ++r) slots_.push_back(SlotOf(span, r, will_fetch));
      if (rows.Size() > 0)
        slots_.insert(slots_.end(), padded_outputs_ - rows.Size(), slots_.back());
      span.rows.end = num_rows_;
    }
  }

  std::span<const float *const> ToFetch() const { return to_fetch_; }

  /// Returns the converted row of each pass and row of the block, for whole tiles.
  std::span<const ConvertedRow> Convert(bool from_bf16) {
    const int32 bytes = weights_->has_two_bytes ? 2 : 1;
    // AMX loads whole registers, whose last rows may lie beyond the span's.
    const auto room = [&](const Span &span) {
      return int64{span.rows.Size() + (IsAmx(dot_) ? kAmxSide : 0)} * span.stride + kSpareWords;
    };
    size_t words = kAlignment;
    for (const Span &span : spans_) words += bytes * room(span);
    ForScatteredRows([&](size_t, int32, int32 stride) { words += int64{kAmxSide} * stride; });
    words_.resize(std::max(words_.size(), words));
    rows_.resize(int64{bytes} * num_rows_);
    int32 *next = Aligned(words_);
    const auto place = [&](const Span &span, int32 first) {
      const std::span rows = std::span(rows_).subspan(first, span.rows.Size());
      for (int64 r = 0; r < span.rows.Size(); ++r) rows[r].words = next + r * span.stride;
      next += room(span);
      return rows;
    };
    for (const Span &span : spans_) {
      ConvertRows(
          dot_, {span.widths, pieces_.data() + span.first_piece, place(span, span.rows.begin),
                 span.weights->factors.data(), span.weights->shifts.data(),
                 bytes == 2 ? place(span, num_rows_) : std::span<ConvertedRow>(), Aligned(scratch_),
                 from_bf16});
    }
    by_output_.clear();
    for (int32 byte = 0; byte < bytes; ++byte) {
      for (const int32 slot : slots_) by_output_.push_back(rows_[byte * num_rows_ + slot]);
    }
    ForScatteredRows([&](size_t first, int32 count, int32 stride) {
      for (ConvertedRow &row : std::span(by_output_).subspan(first, count)) {
        std::copy_n(row.words, stride, next);
        row.words = std::exchange(next, next + stride);
      }
    });
    return by_output_;
  }

 private:
  static constexpr int32 kAlignment = 16;  ///< A cache line, in words.

  struct Span {
    const LowPrecisionWeights::Span *weights = nullptr;
    std::span<const MappedRows> taps;
    std::span<const int32> widths;
    int32 stride = 0;  ///< In words, from one converted row to the next.
    /// The rows that this span is the first to read, and where their pieces are listed.
    IndexRange rows;
    size_t first_piece = 0;
  };

  struct Seen {
    const float *row = nullptr;
    int32 twin = -1;  ///< -1 for a free place.
    int32 slot = 0;
  };

  template <class T>
  static T *Aligned(std::vector<T> &values) {
    return values.data() + -std::bit_cast<uintptr_t>(values.data()) / sizeof(T) % kAlignment;
  }

  /// AMX loads 16 evenly spaced rows at once. Calls visit(first of slots_, count, stride) for each
  /// such group whose rows are not, as where two utterances meet.
  void ForScatteredRows(const auto &visit) const {
    for (size_t s = 0; IsAmx(dot_) && spans_.size() > 1 && s < spans_.size(); ++s) {
      const int32 stride = spans_[s].stride;
      for (int32 r = 0; r < num_outputs_; r += kAmxSide) {
        const size_t first = s * padded_outputs_ + r;
        const int32 count = std::min(kAmxSide, num_outputs_ - r);
        if (!AreConsecutive(std::span(slots_).subspan(first, count))) visit(first, count, stride);
      }
    }
  }

  /// Whether the slots' rows follow each other in memory, which those of two spans do not.
  bool AreConsecutive(std::span<const int32> slots) const {
    const auto has_gap = [](int32 slot, int32 next) { return next != slot + 1; };
    const auto is_crossed = [&](const Span &span) {
      return slots.front() < span.rows.end && slots.back() >= span.rows.end;
    };
    return std::ranges::adjacent_find(slots, has_gap) == slots.end() &&
           std::ranges::none_of(spans_, is_crossed);
  }

  int32 SlotOf(const Span &span, int32 row, bool will_fetch) {
    if (spans_.size() > 1 && span.taps.size() == 1) {
      Seen &seen = PlaceOf(span.taps[0].Row(row), span.weights->twin);
      if (seen.twin >= 0) return seen.slot;
      seen = {span.taps[0].Row(row), span.weights->twin, num_rows_};
    }
    for (const MappedRows &tap : span.taps) pieces_.push_back(tap.Row(row));
    // The earlier taps of a span mostly read what its last one did for the rows before.
    const int32 to_fetch = will_fetch && pieces_.back() != nullptr ? span.widths.back() : 0;
    for (int32 c = 0; c < to_fetch; c += kFetchedAtOnce) to_fetch_.push_back(pieces_.back() + c);
    return num_rows_++;
  }

  /// In a hash table with open addressing.
  Seen &PlaceOf(const float *row, int32 twin) {
    constexpr uint64 kGoldenRatio = 0x9e3779b97f4a7c15;
    for (uint64 i = std::bit_cast<uintptr_t>(row) * kGoldenRatio >> 40U;; ++i) {
      Seen &seen = seen_[i & (seen_.size() - 1)];
      if (seen.twin < 0 || (seen.row == row && seen.twin == twin)) return seen;
    }
  }

  const LowPrecisionWeights *weights_ = nullptr;
  Dot dot_ = Dot::kPortableInt8;
  std::vector<int32> widths_;  ///< Of the taps.
  std::vector<Span> spans_;
  int32 num_outputs_ = 0;     ///< Rows of the block,
  int32 padded_outputs_ = 0;  ///< and of its whole tiles.
  int32 num_rows_ = 0;        ///< Rows of input.
  std::vector<Seen> seen_;
  std::vector<const float *> pieces_;
  std::vector<const float *> to_fetch_;
  std::vector<int32> slots_;  ///< Indices into rows_, for each span and row of the block.
  std::vector<int32> words_;
  Vector scratch_;
  std::vector<ConvertedRow> rows_;
  std::vector<ConvertedRow> by_output_;
};

/// The address of each output row's addend, or null. Where the output overwrites the addend, a part
/// writes each row only after its own last read of it. But the part before may still need that row,
/// and so gets a copy.
class AddendRows {
 public:
  AddendRows(const cu::Product &product, const ProductParts &parts) : rows_(product.out.rows) {
    const MappedRows &addend = product.epilogue.addend;
    if (addend.matrix.Empty()) return;
    const CuConstView out = product.out;
    const auto address = [](const float *row) { return std::bit_cast<uintptr_t>(row); };
    const uintptr_t out_end = address(out.Row(out.rows - 1) + out.cols);
    std::vector<int32> in_danger;
    for (int32 part = 0; part < parts.NumRowParts(); ++part) {
      const IndexRange rows = parts.Rows(part);
      const uintptr_t part_end = address(out.Row(rows.end - 1) + out.cols);
      for (int32 r = rows.begin; r < rows.end; ++r) {
        rows_[r] = addend.Row(r);
        if (address(rows_[r]) >= part_end && address(rows_[r]) < out_end) in_danger.push_back(r);
      }
    }
    if (in_danger.empty()) return;
    copies_ = CuMatrix(static_cast<int32>(in_danger.size()), out.cols, Init::kUndefined);
    for (int32 i = 0; const int32 r : in_danger) {
      float *const copy = copies_.View().Row(i++);
      std::copy_n(std::exchange(rows_[r], copy), out.cols, copy);
    }
  }

  const float *const *Data() const { return rows_.data(); }

 private:
  std::vector<const float *> rows_;
  CuMatrix copies_;
};

}  // namespace

void Multiply(const cu::Product &product, const LowPrecisionWeights &weights) {
  int32 widest = 1;
  for (const auto &span : weights.spans) widest = std::max(widest, span.width);
  const BlockLimits blocking = BlockingOf(weights.dot);
  const int32 tile_rows = blocking.tile_rows;
  const int32 block_tiles =
      std::clamp(blocking.floats / widest / tile_rows, blocking.fewest_tiles, blocking.most_tiles);
  constexpr int32 kBlocksInATask = 8;  // The input of each but the first is fetched ahead.
  const ProductParts parts(
      product.out.rows, tile_rows, weights.words, block_tiles * kBlocksInATask,
      static_cast<double>(product.weights.Size()) * product.out.rows / kMultiplicationsPerTask);
  const AddendRows addends(product, parts);
  parts.Run([&](IndexRange rows, std::span<const PackedMatrix::Panel> panels) {
    const int32 size =
        DivideUp(DivideUp(rows.Size(), tile_rows), DivideUp(rows.Size(), block_tiles * tile_rows)) *
        tile_rows;
    const auto block_at = [&](int32 first) {
      return IndexRange{first, std::clamp(rows.end, first, first + size)};
    };
    thread_local const auto own = std::make_unique<BlockInput>();
    BlockInput &input = *own;
    input.Start(product.taps, weights);
    input.Find(block_at(rows.begin), false);
    for (int32 first = rows.begin; first < rows.end; first += size) {
      const std::span<const ConvertedRow> converted = input.Convert(product.bf16.taps);
      // On AMX, fetching would hold up its own loads.
      input.Find(block_at(first + size), !IsAmx(weights.dot));
      MultiplyLowPrecisionBlock({block_at(first), converted, &weights, panels, input.ToFetch(),
                                 &product.epilogue, addends.Data(), product.out, product.bf16});
    }
  });
}

}  // namespace nnetkit::cpu
