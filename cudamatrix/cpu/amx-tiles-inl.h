// Products in int8 and bfloat16 on AMX. A tile is 32 rows by one panel of 32 columns: four
// registers of sums, beside two of input and two of weights. AMX and the vector units work at the
// same time, so each tile's epilogue is spread over the iterations of the next tile's loop.

// Highway includes this file once for each target, of which one has AMX.
#if HWY_TARGET == HWY_AVX3 && !defined(NNETKIT_CPU_AMX_TILES_INL_H)
#define NNETKIT_CPU_AMX_TILES_INL_H

#include "cudamatrix/cpu/amx.h"
#include "cudamatrix/cpu/dot-products-inl.h"
#include "cudamatrix/cpu/low-precision-tiles.h"
#include "cudamatrix/cpu/panel-writer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {

template <Dot kDot>
class AmxBlock {
 public:
  explicit AmxBlock(const LowPrecisionBlock &block)
      : block_(block),
        weights_(*block.weights),
        num_passes_(weights_.NumPasses()),
        padded_rows_(std::ssize(block.inputs) / num_passes_),
        rows_(block.rows.Size()),
        sums_(2 * NumSquares() * kSquare) {
    for (int32 r = block.rows.begin; PanelWriter::Row & row : rows_) {
      row = {block.out.Row(r), block.addends[r]};
      ++r;
    }
  }

  /// A group of panels stays in the second-level cache while all the rows pass it, and the next
  /// group is fetched meanwhile.
  HWY_INLINE void Run() {
    constexpr int64 kWordsInAGroup = 160 << 10;
    const std::span panels = block_.panels;
    const int64 count = std::ssize(panels);
    const int64 groups = DivideUp(count * kSide * weights_.words.Depth(), kWordsInAGroup);
    const int64 group = DivideUp(count, groups);
    const int32 row_tiles = DivideUp(block_.rows.Size(), kSide);
    is_read_once_ = row_tiles == 1;
    if (groups > 1 && !is_read_once_) fetches_per_iteration_ = DivideUp(kSide, row_tiles);

    const Amx registers;
    Tile last = {.panel = panels.data(), .sums = sums_.View().data};
    float *spare = last.sums + NumSquares() * kSquare;
    for (int64 first = 0; first < count; first += group) {
      const int64 end = std::min(first + group, count);
      to_fetch_ = weights_.words.At(panels[end % count], 0);
      for (int32 row = 0; row < block_.rows.Size(); row += kSide) {
        for (const PackedMatrix::Panel &panel : panels.subspan(first, end - first)) {
          const Tile tile = {row, std::min(kSide, block_.rows.Size() - row), &panel, spare};
          SumAndWrite(tile, last);
          spare = std::exchange(last, tile).sums;
        }
      }
    }
    Writer(*this, last).Write(kSide);
  }

 private:
  using Amx = AmxRegisters;
  static constexpr int32 kSide = 2 * kAmxSide;
  static constexpr int64 kSquare = int64{kSide} * kSide;

  struct Tile {
    int32 first_row = 0;  ///< In the block.
    int32 num_rows = 0;
    const PackedMatrix::Panel *panel = nullptr;
    float *sums = nullptr;  ///< NumSquares() squares.
  };

  /// The codes of each pass have a scale of their own, so they are summed apart.
  int64 NumSquares() const { return IsInt8(kDot) ? num_passes_ : 1; }

  /// Applies the epilogue to a tile, some rows at a time. As a local it can stay in registers.
  class Writer {
   public:
    HWY_INLINE Writer(const AmxBlock &owner, const Tile &tile)
        : row_(owner.rows_.data() + tile.first_row),
          end_(row_ + tile.num_rows),
          input_(owner.block_.inputs.data() + tile.first_row),
          sums_(tile.sums),
          code_sums_(owner.weights_.code_sums.View().data),
          code_sums_stride_(owner.weights_.has_two_bytes ? 0 : owner.weights_.code_sums.NumCols()),
          num_passes_(owner.num_passes_),
          padded_rows_(owner.padded_rows_),
          bf16_(owner.block_.bf16),
          left_(HalfOf(owner, *tile.panel, 0)),
          right_(HalfOf(owner, *tile.panel, kLanes)) {}

    HWY_INLINE void Write(int64 count) {
      for (; count > 0 && row_ != end_; --count, ++row_, ++input_, sums_ += kSide) {
        Vec left = hn::Load(kFloats, sums_), right = hn::Load(kFloats, sums_ + kLanes);
        if constexpr (IsInt8(kDot)) {
          left = AddSpan(Splat(0), left, *input_, left_.code_sums);
          right = AddSpan(Splat(0), right, *input_, right_.code_sums);
          for (int64 s = 1; s < num_passes_; ++s) {
            const float *sums = sums_ + s * kSquare,
                        *code_sums = code_sums_ + s * code_sums_stride_;
            const ConvertedRow &input = input_[s * padded_rows_];
            left = AddSpan(left, hn::Load(kFloats, sums), input, left_.at.Load(code_sums));
            right =
                AddSpan(right, hn::Load(kFloats, sums + kLanes), input, right_.at.Load(code_sums));
          }
        }
        const PanelWriter::Row row = *row_;
        left_.Write(left, row, bf16_);
        right_.Write(right, row, bf16_);
      }
    }

   private:
    /// One vector's columns. There may be none.
    struct Half {
      HWY_INLINE void Write(Vec sum, const PanelWriter::Row &row, cu::Bf16Rows bf16) const {
        Vec y = columns.Activate(IsInt8(kDot) ? hn::MulAdd(sum, scales, columns.bias)
                                              : sum + columns.bias);
        if (row.addend != nullptr)
          y = hn::MulAdd(bf16.addend ? LoadBf16(row.addend, at) : at.Load(row.addend),
                         columns.addend_scale, y);
        bf16.out ? StoreBf16(y, row.out, at) : at.Store(y, row.out);
      }

      Part at;
      PanelWriter::Columns columns;
      Vec scales;
      Vec code_sums;  ///< Of the first span.
    };

    static HWY_INLINE Half HalfOf(const AmxBlock &owner, const PackedMatrix::Panel &panel,
                                  int64 first) {
      const int64 width = std::min(panel.width, owner.block_.out.cols - panel.first_col);
      const Part at = {panel.first_col + first, std::clamp<int64>(width - first, 0, kLanes)};
      const auto take = [at](CuConstVectorView values, float otherwise) HWY_ATTR {
        return values.Empty() ? Splat(otherwise) : at.Load(values.data);
      };
      const cu::Epilogue &epilogue = *owner.block_.epilogue;
      return {at,
              {take(epilogue.bias, 0) + at.Load(owner.weights_.offsets.data()),
               Splat(epilogue.relu ? 0 : -INFINITY), take(epilogue.scale, 1),
               take(epilogue.offset, 0), Splat(epilogue.addend_scale)},
              at.Load(owner.weights_.scales.data()),
              at.Load(owner.weights_.code_sums.View().data)};
    }

    /// before + scale * sums + offset * code_sums, where `sums` holds integers.
    static HWY_INLINE Vec AddSpan(Vec before, Vec sums, const ConvertedRow &input, Vec code_sums) {
      return hn::MulAdd(hn::ConvertTo(kFloats, hn::BitCast(hn::RebindToSigned<Floats>(), sums)),
                        Splat(input.scale), hn::MulAdd(code_sums, Splat(input.offset), before));
    }

    const PanelWriter::Row *row_, *end_;
    const ConvertedRow *input_;
    const float *sums_;
    const float *code_sums_;
    int64 code_sums_stride_, num_passes_, padded_rows_;
    cu::Bf16Rows bf16_;
    Half left_, right_;
  };

  /// Sums `tile`, and meanwhile writes `last`.
  HWY_FLATTEN HWY_NOINLINE void SumAndWrite(const Tile &tile, const Tile &last) {
    Writer writer(*this, last);
    const int64 rows_per_iteration =
        DivideUp(kSide, weights_.words.Depth() / kAmxSide * (weights_.has_two_bytes ? 2 : 1));
    const int64 width = tile.panel->width, fetches = fetches_per_iteration_;
    const bool is_tall = tile.num_rows > kAmxSide, is_wide = width > kAmxSide;
    const float *to_fetch = to_fetch_;
    for (int64 s = 0; s < num_passes_; ++s) {
      if (s < NumSquares()) Amx::Zero<0>(), Amx::Zero<1>(), Amx::Zero<2>(), Amx::Zero<3>();
      const bool fetches_near = is_read_once_ && (s == 0 || !weights_.has_two_bytes);
      const ConvertedRow *rows = &block_.inputs[s * padded_rows_ + tile.first_row];
      const int32 *upper = rows[0].words, *lower = rows[kAmxSide].words;
      const LowPrecisionWeights::Span &span = weights_.spans[weights_.SpanOfPass(s)];
      const float *weights = weights_.words.At(*tile.panel, span.first_word);
      const int32 words = NumWords(weights_.dot, span.width), stride = AmxStride(words);
      for (int64 k = 0; k < words; k += kAmxSide, weights += kAmxSide * width) {
        if (fetches_near) PrefetchWeights<kAmxSide * kSide>(weights);
        Amx::Load<4>(upper + k, stride);
        Amx::LoadOnce<6>(weights, width);
        Amx::AddProduct<kDot, 0, 4, 6>();
        if (is_wide) {
          Amx::LoadOnce<7>(weights + kAmxSide, width);
          Amx::AddProduct<kDot, 1, 4, 7>();
        }
        if (is_tall) {
          Amx::Load<5>(lower + k, stride);
          Amx::AddProduct<kDot, 2, 5, 6>();
          if (is_wide) Amx::AddProduct<kDot, 3, 5, 7>();
        }
        for (int64 i = 0; i < fetches; ++i, to_fetch += kCacheLine) PrefetchToLevel2(to_fetch);
        writer.Write(rows_per_iteration);
      }
      if (!IsInt8(kDot) && s + 1 < num_passes_) continue;
      float *const sums = tile.sums + (IsInt8(kDot) ? s * kSquare : 0);
      Amx::Store<0>(sums, kSide);
      if (is_wide) Amx::Store<1>(sums + kAmxSide, kSide);
      if (is_tall) Amx::Store<2>(sums + kSquare / 2, kSide);
      if (is_tall && is_wide) Amx::Store<3>(sums + kSquare / 2 + kAmxSide, kSide);
    }
    to_fetch_ = to_fetch;
  }

  const LowPrecisionBlock &block_;
  const LowPrecisionWeights &weights_;
  int64 num_passes_;
  int64 padded_rows_;
  std::vector<PanelWriter::Row> rows_;
  CuVector sums_;                    ///< Of two tiles.
  bool is_read_once_ = false;        ///< Whether each weight is, since the rows make one tile.
  const float *to_fetch_ = nullptr;  ///< In the next group's weights.
  int64 fetches_per_iteration_ = 0;  ///< In cache lines, of which an iteration multiplies 32.
};

}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
