// Products in int8 and bfloat16, with each instruction that the processor offers.

#include "cudamatrix/cpu/low-precision-product.h"

#include <bit>
#include <catch2/catch.hpp>
#include <cmath>

#include "cudamatrix/cpu/low-precision-rows.h"
#include "tests/backends.h"
#include "tests/cudamatrix/trial.h"

namespace nnetkit::test {
namespace {

using cpu::Dot;

void OnEachDot(const std::function<void(Dot)> &body) {
  OnEachCpuTarget([&] {
    for (const Precision precision : {Precision::kInt8, Precision::kBf16}) {
      for (const Dot dot : cpu::OfferedDots(precision)) {
        CAPTURE(cpu::NameOf(dot), cpu::IsInt8(dot));
        body(dot);
        if (dot == Dot::kAmxBf16) body(Dot::kAmxSplit);
      }
    }
  });
}

/// Some values as the kernels are to see them: each is unit * code.
struct Rounded {
  std::vector<double> codes;
  double unit = 1;
};

double NearestBf16(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

Rounded ToBf16(Dot dot, const Vector &values) {
  Rounded rounded;
  for (const float value : values) {
    const double rest = dot == Dot::kAmxSplit ? NearestBf16(value - NearestBf16(value)) : 0;
    rounded.codes.push_back(NearestBf16(value) + rest);
  }
  return rounded;
}

/// With `has_two_bytes`, the codes have a fraction in 254ths. Whether the processor fuses a product
/// with a sum decides the code of a value that lies halfway between two.
Rounded RoundInput(Dot dot, const Vector &values, bool has_two_bytes, bool is_fused) {
  if (!cpu::IsInt8(dot)) return ToBf16(dot, values);
  const float least = std::min(std::ranges::min(values), 0.0f);
  const double range = double{std::max(std::ranges::max(values), 0.0f)} - least;
  const auto scale = static_cast<float>(range * (1.0 / 254));
  const float inverse = scale == 0 ? 0 : 1 / scale;
  const double zero_point = std::ceil(-least * inverse);
  Rounded rounded = {.unit = scale};
  for (const float value : values) {
    const double exact = is_fused ? double{value} * inverse : value * inverse;
    const double code = std::nearbyint(exact + zero_point) - zero_point;
    rounded.codes.push_back(code +
                            (has_two_bytes ? std::nearbyint((exact - code) * 254) / 254 : 0));
  }
  return rounded;
}

/// Reads back what vpmaddubsw's weights became, and requires the bounds that its sums rely on.
Rounded Grouped(const cpu::LowPrecisionWeights &packed, const QuantizedWeights &weights, int32 r) {
  const auto panel = *std::ranges::find_if(
      packed.words.Panels(), [&](const auto &p) { return r < p.first_col + p.width; });
  const auto word = [&](int32 k) {
    return std::bit_cast<int32>(packed.words.At(panel, k)[r - panel.first_col]);
  };
  Rounded rounded = {.unit = packed.scales[r]};
  bool is_sound = true;
  for (const auto &span : packed.spans) {
    for (int32 first = 0, k = span.first_word; first < span.width; first += 12, k += 4) {
      int32 sums[2][2] = {};  // By group and sign.
      for (int32 i = 0; i < std::min(12, span.width - first); ++i) {
        const int32 group = i / 2 % 2, scale = word(k + 3) >> 16 * group & 0xffff;
        const int32 code = ((word(k + i / 4) >> 8 * (i % 4) & 0xff) ^ 0x80) - 0x80;
        const auto c = static_cast<int32>(rounded.codes.size());
        const double error =
            weights.row_scales[r] * weights.FineCode(r, c) - rounded.unit * scale * code;
        is_sound = is_sound && (sums[group][code < 0] += std::abs(code)) <= 128 &&
                   std::abs(error) <= 0.501 * rounded.unit * scale;
        rounded.codes.push_back(scale * code);
      }
    }
  }
  CHECK(is_sound);
  return rounded;
}

std::vector<IndexRange> RangesOfWidths(const std::vector<int32> &widths) {
  std::vector<IndexRange> ranges;
  for (int32 first = 0; const int32 width : widths) ranges.push_back({first, first += width});
  return ranges;
}

/// With columns whose scales and centers are few bits each, so that evening them out is exact.
QuantizedWeights SimplyScaled(CuConstView floats, int32 period) {
  QuantizedWeights weights = Quantize(ToHost(floats));
  for (int32 c = 0; c < weights.cols; ++c) {
    weights.column_scales[c] = static_cast<float>(1 + c % period % 3);
    weights.means[c] = weights.centers[c] = static_cast<float>(c % period % 5) / 4;
  }
  for (int32 r = 0; r < weights.rows; ++r) weights.row_offsets[r] = static_cast<float>(r % 7);
  return weights;
}

/// Runs the product, and returns its largest relative distance from plain sums over the rounded
/// operands.
double WorstError(Dot dot, const cu::Product &k, const std::vector<int32> &spans, bool is_fused) {
  const bool is_int8 = cpu::IsInt8(dot);
  const QuantizedWeights codes = SimplyScaled(k.weights, k.taps[0].matrix.cols);
  const cpu::LowPrecisionWeights packed =
      is_int8 ? cpu::LowPrecisionWeights(codes, RangesOfWidths(spans), dot)
              : cpu::LowPrecisionWeights(k.weights, spans, dot);
  cpu::Multiply(k, packed);
  std::vector<Rounded> weights(k.out.cols);
  for (int32 c = 0; c < k.out.cols; ++c) {
    const int8_t *own = &codes.codes[int64{c} * codes.cols];
    weights[c] = !is_int8 ? ToBf16(dot, {k.weights.Row(c), k.weights.Row(c) + codes.cols})
                 : dot == Dot::kPairs ? Grouped(packed, codes, c)
                                      : Rounded{{own, own + codes.cols}, codes.row_scales[c]};
  }
  double worst = 0;
  for (int32 r = 0; r < k.out.rows; ++r) {
    Vector row;
    for (const MappedRows &tap : k.taps) {
      for (int32 i = 0; i < tap.matrix.cols; ++i)
        row.push_back(tap.Row(r) == nullptr ? 0 : tap.Row(r)[i]);
    }
    std::vector<double> sums(k.out.cols), sizes(k.out.cols, 1);
    if (is_int8) {
      for (int32 i = 0; i < codes.cols; ++i)
        row[i] = (row[i] - codes.centers[i]) * codes.column_scales[i];
      sums.assign(codes.row_offsets.begin(), codes.row_offsets.end());
    }
    for (int32 first = 0; const int32 span : spans) {
      const Rounded input =
          RoundInput(dot, {&row[first], &row[first] + span}, packed.has_two_bytes, is_fused);
      for (int32 c = 0; c < k.out.cols; ++c) {
        const double *x = input.codes.data(), *w = &weights[c].codes[first];
        double sum = 0, size = 0;
        for (int32 i = 0; i < span; ++i) sum += x[i] * w[i], size += std::abs(x[i] * w[i]);
        sums[c] += sum * input.unit * weights[c].unit;
        sizes[c] += size * input.unit * weights[c].unit;
      }
      first += span;
    }
    const cu::Epilogue &e = k.epilogue;
    for (int32 c = 0; c < k.out.cols; ++c) {
      double y = sums[c] + (e.bias.Empty() ? 0 : e.bias[c]);
      if (e.relu) y = std::max(y, 0.0) * e.scale[c] + e.offset[c];
      if (!e.addend.matrix.Empty() && e.addend.Row(r) != nullptr)
        y += e.addend_scale * e.addend.Row(r)[c];
      const double error = std::abs(k.out(r, c) - y) / sizes[c];
      if (!(error <= worst)) worst = std::isnan(error) ? INFINITY : error;
    }
  }
  return worst;
}

void CheckProduct(Dot dot, const cu::Product &k, const std::vector<int32> &spans) {
  // A split product leaves out that of the two rests, which are each under 2^-8 of their number.
  const double limit = dot == Dot::kAmxSplit ? 0x1p-16 : 2e-6;
  double worst = WorstError(dot, k, spans, true);
  // Only the portable code runs on processors that cannot fuse.
  if (dot == Dot::kPortableInt8 && worst >= limit) worst = WorstError(dot, k, spans, false);
  CHECK(worst < limit);
}

/// Multiples of 1/64 up to about 4, so that evening the columns out is exact.
Vector Levels() {
  Vector levels;
  for (int32 i = -200; i <= 300; i += 7) levels.push_back(static_cast<float>(i) / 64);
  return levels;
}

TEST_CASE("Low-precision products equal plain sums over the rounded operands",
          "[kernels][low-precision]") {
  const auto shape = GENERATE(std::array{1, 1, 1}, std::array{7, 35, 67}, std::array{300, 5, 3},
                              std::array{51, 1601, 2}, std::array{13, 32, 160});
  const int32 rows = shape[0], width = shape[1], cols = shape[2];
  const bool joined = GENERATE(false, true);
  CAPTURE(rows, width, cols, joined);
  OnEachDot([&](Dot dot) {
    Trial t(true, false);
    const CuView source = t.Choice(rows + 2, width, Levels());
    const std::array<MappedRows, 3> taps = {
        {{source.RowRange(1, rows)},
         {source, t.Array(t.RandomIndices(rows, kNoRow, rows + 2))},
         {t.Choice(rows, 3, Levels())}}};
    const cu::Epilogue epilogue = {t.RandomVector(cols),
                                   true,
                                   t.RandomVector(cols),
                                   t.RandomVector(cols),
                                   {t.Random(rows + 2, cols), taps[1].rows},
                                   0.66f};
    CheckProduct(dot,
                 {taps, t.Choice(cols, 2 * width + 3, Levels()), nullptr,
                  joined ? epilogue : cu::Epilogue{}, t.Output(rows, cols)},
                 joined ? std::vector{2 * width, 3} : std::vector{width, width, 3});
  });
}

TEST_CASE("A bottleneck is quantized to two bytes, on any number of rows",
          "[kernels][low-precision]") {
  OnEachDot([&](Dot dot) {
    for (const int32 rows : {1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 13, 14, 15, 17, 33}) {
      CAPTURE(rows);
      Trial t(true, false);
      const CuView source = t.Choice(rows + 1, 11, Levels()), weights = t.Choice(90, 22, Levels());
      const std::array<MappedRows, 2> taps = {
          {{source.RowRange(0, rows)}, {source.RowRange(1, rows)}}};
      CheckProduct(dot, {taps, weights, nullptr, {}, t.Output(rows, 90)}, {22});
      if (rows == 1 && cpu::IsInt8(dot))
        CHECK(cpu::LowPrecisionWeights(SimplyScaled(weights, 11), RangesOfWidths({22}), dot)
                  .has_two_bytes);
    }
  });
}

void OnEachInt16Dot(const std::function<void(Dot)> &body) {
  OnEachDot([&](Dot dot) {
    if (const auto finer = cpu::FinerDot(dot); finer && cpu::IsInt16(*finer)) body(*finer);
  });
}

TEST_CASE("Products in int16 are near plain sums, though the columns differ in size",
          "[kernels][low-precision]") {
  const auto shape = GENERATE(std::array{1, 1, 1}, std::array{7, 35, 67}, std::array{311, 40, 19});
  const int32 rows = shape[0], width = shape[1], cols = shape[2], depth = 3 * width;
  OnEachInt16Dot([&](Dot dot) {
    Trial t(true, false);
    const CuView source = t.Random(rows + 2, width), weights = t.Random(cols, depth);
    for (int32 r = 0; r < source.rows; ++r) source(r, 0) *= 1e4f;
    for (int32 i = 0; i < 3 * cols; ++i) weights(i / 3, i % 3 * width) /= 1e4f;
    const std::array<MappedRows, 3> taps = {
        {{source.RowRange(0, rows)},
         {source, t.Array(t.RandomIndices(rows, kNoRow, rows + 2))},
         {source.RowRange(2, rows)}}};
    const CuView out = t.Output(rows, cols);
    cpu::Multiply({taps, weights, nullptr, {}, out},
                  cpu::LowPrecisionWeights(weights, std::vector{depth}, dot));
    double signal = 0, noise = 0;
    for (int32 i = 0; i < rows * cols; ++i) {
      double sum = 0;
      for (int32 k = 0; k < depth; ++k) {
        const float *const row = taps[k / width].Row(i / cols);
        if (row != nullptr) sum += double{row[k % width]} * weights(i % cols, k);
      }
      signal += sum * sum;
      noise += std::pow(out(i / cols, i % cols) - sum, 2);
    }
    CHECK(10 * std::log10(signal / noise) > 70);
  });
}

TEST_CASE("Products in int16 do not overflow, and keep a bad row to itself",
          "[kernels][low-precision]") {
  const int32 depth = GENERATE(1, 2, 4096);
  const Vector values = {3, -1e20f, 0, NAN, INFINITY, 1e-20f};
  const auto rows = static_cast<int32>(values.size());
  OnEachInt16Dot([&](Dot dot) {
    Trial t(true, false);
    const CuView in = t.Random(rows, depth), weights = t.Choice(1, depth, {-0.5f}),
                 out = t.Output(rows, 1);
    for (int32 r = 0; r < rows; ++r) std::fill_n(in.Row(r), depth, values[r]);
    const std::array<MappedRows, 1> taps = {{{in}}};
    cpu::Multiply({taps, weights, nullptr, {}, out},
                  cpu::LowPrecisionWeights(weights, std::vector{depth}, dot));
    for (int32 r = 0; r < rows; ++r) {
      CAPTURE(depth, values[r]);
      CHECK(std::isnan(out(r, 0)) == !std::isfinite(values[r]));
      if (std::isfinite(values[r]))
        CHECK(out(r, 0) == Approx(-0.5 * depth * values[r]).epsilon(2e-3));
    }
  });
}

// These weights are more than one group of panels, and these rows more than one block.
TEST_CASE("Large int8 products on AMX equal those of VNNI, bit for bit",
          "[kernels][low-precision]") {
  OnEachDot([&](Dot dot) {
    if (dot != Dot::kAmxInt8) return;
    constexpr int32 kRows = 301, kWidth = 700, kCols = 530;
    Trial t(true, false);
    const CuView source = t.Random(kRows + 3, kWidth), weights = t.Random(kCols, 2 * kWidth);
    std::vector<int32> later(kRows);
    for (int32 r = 0; r < kRows; ++r) later[r] = r % 100 == 99 ? kNoRow : r + 3;
    const std::array<MappedRows, 2> taps = {
        {{source.RowRange(0, kRows)}, {source, t.Array(later)}}};
    const auto product = [&](Dot with) {
      CuMatrix out(kRows, kCols);
      cpu::Multiply({taps, weights, nullptr, {}, out},
                    cpu::LowPrecisionWeights(Quantize(ToHost(weights), {.tap_dim = kWidth}),
                                             RangesOfWidths({kWidth, kWidth}), with));
      return Vector(out.View().data, out.View().data + out.View().Size());
    };
    CHECK((product(dot) == product(Dot::kVnni)));
  });
}

TEST_CASE("Low-precision products do not saturate on the largest codes",
          "[kernels][low-precision]") {
  const float sign = GENERATE(1.0f, -1.0f);
  OnEachDot([&](Dot dot) {
    Trial t(false, false);
    const std::array<MappedRows, 1> taps = {{{t.Choice(1, cu::kLongestSpan, {2})}}};
    CheckProduct(dot, {taps, t.Choice(1, cu::kLongestSpan, {sign}), nullptr, {}, t.Output(1, 1)},
                 {cu::kLongestSpan});
  });
}

TEST_CASE("An extreme, zero or non-finite row affects only its own low-precision product",
          "[kernels][low-precision]") {
  const Vector firsts = {1, 0, 1e-38f, 1e30f, -1e30f, NAN, -NAN, INFINITY, -INFINITY, 1};
  const auto rows = static_cast<int32>(firsts.size());
  OnEachDot([&](Dot dot) {
    Trial t(true, false);
    const CuView in = t.Choice(rows, 21, {0}), weights = t.Choice(2, 21, {0.5f}),
                 out = t.Output(rows, 2);
    for (int32 r = 0; r < rows; ++r) in(r, 20 - r) = firsts[r];
    for (int32 i = 0; i < 21; ++i) weights(1, i) = 0;
    const std::array<MappedRows, 1> taps = {{{in}}};
    cpu::Multiply({taps, weights, nullptr, {}, out},
                  cpu::IsInt8(dot) ? cpu::LowPrecisionWeights(Quantize(ToHost(weights)),
                                                              RangesOfWidths({21}), dot)
                                   : cpu::LowPrecisionWeights(weights, std::vector{21}, dot));
    for (int32 r = 0; r < rows; ++r) {
      CAPTURE(firsts[r]);
      CHECK(std::isfinite(out(r, 0)) == std::isfinite(firsts[r]));
      if (!std::isfinite(firsts[r])) continue;
      CHECK(out(r, 0) == Approx(firsts[r] / 2).epsilon(0.01).margin(1e-30));
      CHECK(out(r, 1) == 0);
    }
  });
}

TEST_CASE("Quantized weights are near their floats, and exact at the input's mean",
          "[kernels][low-precision]") {
  constexpr int32 kRows = 11, kTap = 37, kCols = 2 * kTap;
  OnEachCpuTarget([&] {
    Trial t(true, false);
    Matrix weights = ToHost(t.Random(kRows, kCols));
    ExpectedInput input = {Vector(kCols, 3), Vector(kCols, 1), Vector(kCols, -1), kTap};
    for (const int32 c : {5, 5 + kTap}) {
      input.deviations[c] = 1000;
      for (int32 r = 0; r < kRows; ++r) weights.View()(r, c) /= 1000;
    }
    const QuantizedWeights q = Quantize(weights, input);
    CHECK(q.column_scales[5] == Approx(q.column_scales[6] / 1000).epsilon(0.6));
    double squares = 0, fine_squares = 0, pair_squares = 0;
    for (int32 r = 0; r < kRows; ++r) {
      Vector errors(kCols);
      double wanted = 0, got = q.row_offsets[r];
      for (int32 c = 0; c < kCols; ++c) {
        const float exact = weights.View()(r, c) / q.row_scales[r] / q.column_scales[c];
        const float code = q.codes[r * kCols + c];
        squares += std::pow(errors[c] = exact - code, 2);
        fine_squares += std::pow(exact - q.FineCode(r, c), 2);
        if (c >= kTap) pair_squares += std::pow(errors[c] + errors[c - kTap], 2);
        wanted += weights.View()(r, c) * 3;
        got += q.row_scales[r] * code * q.column_scales[c] * 4;
      }
      CHECK(got == Approx(wanted).margin(1e-4));
    }
    // Plain rounding would give 1/12 for the first and the last.
    CHECK(squares / (kRows * kCols) < 0.12);
    CHECK(fine_squares / (kRows * kCols) < 0.04);
    CHECK(pair_squares / (kRows * kCols) < 0.06);
  });
}

}  // namespace
}  // namespace nnetkit::test
