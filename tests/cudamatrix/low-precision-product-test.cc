// Products in int8 and bfloat16, with each instruction that the processor offers.

#include "cudamatrix/cpu/low-precision-product.h"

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

/// Rounds value * gain + zero once, as a fused multiply-add does, and takes the zero off again.
Rounded ToCodes(const Vector &values, float unit, double zero) {
  Rounded rounded = {.unit = unit};
  const float gain = unit == 0 ? 0 : 1 / unit;
  for (const float value : values)
    rounded.codes.push_back(std::nearbyint(double{value} * gain + zero) - zero);
  return rounded;
}

Rounded RoundInput(Dot dot, const Vector &values) {
  if (!cpu::IsInt8(dot)) return ToBf16(dot, values);
  const float least = std::min(std::ranges::min(values), 0.0f);
  const double range = double{std::max(std::ranges::max(values), 0.0f)} - least;
  const auto unit = static_cast<float>(range * (1.0 / 254));
  return ToCodes(values, unit, unit == 0 ? 0 : std::ceil(-least * (1 / unit)));
}

/// Reads back what vpmaddubsw's weights became, and requires the bounds that its sums rely on.
Rounded Grouped(const Vector &values, const std::vector<int32> &spans) {
  std::vector<int32> words(2 * values.size() + 4 * spans.size());
  Vector code_sums(spans.size());
  Rounded rounded = {.unit = cpu::GroupWeightRow(spans, values.data(), words.data(), code_sums)};
  bool is_sound = true;
  const int32 *next = words.data();
  for (const int32 span : spans) {
    for (int32 first = 0; first < span; first += 12, next += 4) {
      int32 sums[2][2] = {};  // By group and sign.
      for (int32 i = 0; i < std::min(12, span - first); ++i) {
        const int32 group = i / 2 % 2, scale = next[3] >> 16 * group & 0xffff;
        const int32 code = ((next[i / 4] >> 8 * (i % 4) & 0xff) ^ 0x80) - 0x80;
        const double error = values[rounded.codes.size()] - rounded.unit * scale * code;
        is_sound = is_sound && (sums[group][code < 0] += std::abs(code)) <= 128 &&
                   std::abs(error) <= 0.501 * rounded.unit * scale;
        rounded.codes.push_back(scale * code);
      }
    }
  }
  CHECK(is_sound);
  return rounded;
}

Rounded RoundWeights(Dot dot, const Vector &values, const std::vector<int32> &spans) {
  if (!cpu::IsInt8(dot)) return ToBf16(dot, values);
  if (dot == Dot::kPairs) return Grouped(values, spans);
  float peak = 0;
  for (const float value : values) peak = std::max(peak, std::abs(value));
  return ToCodes(values, peak / 127, 0);
}

/// Runs the product, and requires the result of plain sums over the rounded operands.
void CheckProduct(Dot dot, const cu::Product &k, const std::vector<int32> &spans) {
  cpu::Multiply(k, cpu::LowPrecisionWeights(k.weights, spans, dot));
  std::vector<Rounded> weights(k.out.cols);
  for (int32 c = 0; c < k.out.cols; ++c)
    weights[c] = RoundWeights(dot, {k.weights.Row(c), k.weights.Row(c) + k.weights.cols}, spans);
  double worst = 0;
  for (int32 r = 0; r < k.out.rows; ++r) {
    Vector row;
    for (const MappedRows &tap : k.taps) {
      for (int32 i = 0; i < tap.matrix.cols; ++i)
        row.push_back(tap.Row(r) == nullptr ? 0 : tap.Row(r)[i]);
    }
    std::vector<double> sums(k.out.cols), sizes(k.out.cols, 1);
    for (int32 first = 0; const int32 span : spans) {
      const Rounded input = RoundInput(dot, {&row[first], &row[first] + span});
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
  // A split product leaves out that of the two rests, which are each under 2^-8 of their number.
  CHECK(worst < (dot == Dot::kAmxSplit ? 0x1p-16 : 2e-6));
}

/// Multiples of 1/64 up to about 4, so that no rounding depends on whether it is fused.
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
                    cpu::LowPrecisionWeights(weights, std::vector{kWidth, kWidth}, with));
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
    const std::array<MappedRows, 1> taps = {{{t.Choice(1, cpu::kLongestSpan, {2})}}};
    CheckProduct(dot, {taps, t.Choice(1, cpu::kLongestSpan, {sign}), nullptr, {}, t.Output(1, 1)},
                 {cpu::kLongestSpan});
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
                  cpu::LowPrecisionWeights(weights, std::vector{21}, dot));
    for (int32 r = 0; r < rows; ++r) {
      CAPTURE(firsts[r]);
      CHECK(std::isfinite(out(r, 0)) == std::isfinite(firsts[r]));
      if (!std::isfinite(firsts[r])) continue;
      CHECK(out(r, 0) == Approx(firsts[r] / 2).epsilon(0.01).margin(1e-30));
      CHECK(out(r, 1) == 0);
    }
  });
}

}  // namespace
}  // namespace nnetkit::test
