// Chooses a layer's row and column scales, and rounds its weights.

#include "cudamatrix/quantize.h"

#include <cmath>

#include "cudamatrix/cpu/low-precision-rows.h"
#include "cudamatrix/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cudamatrix/cpu/quantize.cc"
#include <hwy/foreach_target.h>

#include "cudamatrix/cpu/dot-products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE float SumOf(Vec v) { return hn::GetLane(hn::SumOfLanes(Floats(), v)); }

/// With v = |W[r][c]| * deviation[c], in rows of norm 1, a column's scale is
///
///   rms(v)^(1/2) * (max(v) / rms(v))^(3/4) / deviation.
///
/// The first factor shares an uneven column's cost equally between the errors of the weights and of
/// the input. The second pulls in the few largest weights, which set their rows' scales. All taps
/// of a column get one scale, so that a frame is quantized once for all of them.
HWY_INLINE Vector ColumnScales(ConstMatrixView weights, const float *deviations, int32 period) {
  Vector peaks(period), squares(period), scales(weights.cols);
  float count = 0;
  for (int32 r = 0; r < weights.rows; ++r) {
    const float *row = weights.Row(r);
    Vec sum = Splat(0);
    ForVectors(0, weights.cols, [&](auto at) {
      const Vec v = at.Load(row) * at.Load(deviations);
      sum = hn::MulAdd(v, v, sum);
    });
    if (!std::isnormal(SumOf(sum))) continue;
    const Vec inverse_norm = Splat(1 / std::sqrt(SumOf(sum)));
    for (int32 first = 0; first < weights.cols; first += period, ++count) {
      ForVectors(0, period, [&](auto at) {
        const Vec v = hn::Abs(at.Load(row + first) * at.Load(deviations + first)) * inverse_norm;
        at.Store(hn::Max(v, at.Load(peaks.data())), peaks.data());
        at.Store(hn::MulAdd(v, v, at.Load(squares.data())), squares.data());
      });
    }
  }
  constexpr float kNegligible = 1e-15f;
  for (int32 c = 0; c < period; ++c) {
    const float rms = std::max(std::sqrt(squares[c] / std::max(count, 1.0f)), kNegligible);
    scales[c] = std::sqrt(rms) * std::pow(std::max(peaks[c] / rms, 1.0f), 0.75f) / deviations[c];
  }
  for (int32 c = period; c < weights.cols; ++c) scales[c] = scales[c - period];
  return scales;
}

/// Rounds one row at a time.
class RowRounder {
 public:
  explicit RowRounder(QuantizedWeights &out)
      : out_(out),
        period_(out.tap_dim > 0 ? out.tap_dim : out.cols),
        inverse_scales_(out.cols),
        mean_inputs_(out.cols),
        errors_(period_),
        fine_errors_(period_),
        codes_(out.cols + kLanes) {
    for (int32 c = 0; c < out.cols; ++c) {
      inverse_scales_[c] = 1 / out.column_scales[c];
      mean_inputs_[c] = (out.means[c] - out.centers[c]) * out.column_scales[c];
    }
  }

  /// Sets the row's scale, offset and codes. `ninth_bits` gets a byte for each, and a vector more.
  HWY_INLINE void Round(int32 r, const float *row, uint8 *ninth_bits) {
    Vec peak = Splat(0), at_centers = Splat(0);
    ForVectors(0, out_.cols, [&](auto at) {
      peak = hn::Max(peak, hn::Abs(at.Load(row) * at.Load(inverse_scales_.data())));
      at_centers = hn::MulAdd(at.Load(row), at.Load(out_.centers.data()), at_centers);
    });
    const float scale = hn::GetLane(hn::MaxOfLanes(Floats(), peak)) / 127;
    // An inf or a NaN among the weights shows in the sum, even where the centers are 0.
    out_.row_scales[r] = std::isfinite(SumOf(at_centers) + scale) ? scale : NAN;
    if (!(out_.row_scales[r] >= kLeastScale)) return;

    const Vec inverse_scale = Splat(1 / scale), feedback = Splat(kErrorFeedback);
    Vec mean_error = Splat(0);
    std::ranges::fill(errors_, 0.0f);
    std::ranges::fill(fine_errors_, 0.0f);
    for (int32 first = 0; first < out_.cols; first += period_) {
      ForVectors(0, period_, [&](auto at) {
        const Vec exact = at.Load(row + first) * at.Load(&inverse_scales_[first]) * inverse_scale;
        const Vec wanted = hn::MulAdd(at.Load(errors_.data()), feedback, exact);
        const Vec biased = hn::Clamp(wanted, Splat(-127), Splat(127)) + Splat(kRounder);
        const Vec code = biased - Splat(kRounder);
        StoreLow<uint8>(biased, first + at.offset, codes_.data());
        at.Store(wanted - code, errors_.data());
        mean_error = hn::MulAdd(exact - code, at.Load(&mean_inputs_[first]), mean_error);

        const Vec rest = hn::MulAdd(at.Load(fine_errors_.data()), feedback, exact - code);
        const Vec bit = hn::IfThenElseZero(rest > Splat(0), Splat(1));
        StoreLow<uint8>(bit + Splat(kRounder), first + at.offset, ninth_bits);
        at.Store(rest - hn::MulAdd(bit, Splat(0.5f), Splat(-0.25f)), fine_errors_.data());
      });
    }
    std::memcpy(&out_.codes[int64{r} * out_.cols], codes_.data(), out_.cols);
    out_.row_offsets[r] = SumOf(at_centers) + scale * SumOf(mean_error);
  }

 private:
  QuantizedWeights &out_;
  int32 period_;
  Vector inverse_scales_;
  Vector mean_inputs_;  ///< The means of x'.
  Vector errors_;       ///< Of the tap before.
  Vector fine_errors_;
  std::vector<uint8> codes_;
};

HWY_FLATTEN void QuantizeInto(ConstMatrixView weights, const float *deviations,
                              QuantizedWeights &out) {
  out.column_scales = ColumnScales(weights, deviations, out.tap_dim > 0 ? out.tap_dim : out.cols);
  RowRounder rounder(out);
  // Eight rows' bits fill whole bytes.
  std::vector<uint8> bits(int64{8} * out.cols + kLanes + 8);
  for (int32 first = 0; first < out.rows; first += 8) {
    const int32 count = std::min(8, out.rows - first);
    std::ranges::fill(bits, 0);
    for (int32 i = 0; i < count; ++i)
      rounder.Round(first + i, weights.Row(first + i), &bits[int64{i} * out.cols]);
    uint8 *packed = &out.ninth_bits[int64{first} / 8 * out.cols];
    for (int64 i = 0; i < int64{count} * out.cols; i += 8) {
      uint64 eight = 0;
      std::memcpy(&eight, &bits[i], sizeof eight);
      *packed++ = eight * 0x0102040810204080U >> 56U;  // Gathers each byte's low bit.
    }
  }
}

}  // namespace
}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnetkit {
namespace cpu {
namespace {

HWY_EXPORT(QuantizeInto);

void Quantize(ConstMatrixView weights, const float *deviations, QuantizedWeights &out) {
  HWY_DYNAMIC_DISPATCH(QuantizeInto)(weights, deviations, out);
}

}  // namespace
}  // namespace cpu

QuantizedWeights Quantize(ConstMatrixView weights, const ExpectedInput &input) {
  const auto or_all = [&](const Vector &values, float usual) {
    return values.empty() ? Vector(weights.cols, usual) : values;
  };
  QuantizedWeights out = {.rows = weights.rows,
                          .cols = weights.cols,
                          .tap_dim = input.tap_dim,
                          .row_scales = Vector(weights.rows),
                          .row_offsets = Vector(weights.rows),
                          .centers = or_all(input.centers, 0),
                          .means = or_all(input.means, 0),
                          .codes = std::vector<int8_t>(weights.Size()),
                          .ninth_bits = std::vector<uint8>(DivideUp(weights.Size(), int64{8}))};
  cpu::Quantize(weights, or_all(input.deviations, 1).data(), out);
  return out;
}

}  // namespace nnetkit
#endif
