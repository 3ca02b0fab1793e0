// Rounds weights to 8 or 16 bits, and reads and writes them.

#include "nnet/components/stored-weights.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <utility>

#include "matrix/error.h"
#include "matrix/io/raw-bytes.h"
#include "matrix/io/token-stream.h"

namespace nnetkit {
namespace {

constexpr std::string_view kInt8Token = "<QuantizedWeights>";
constexpr std::string_view kFloat16Token = "<ScaledFloat16Weights>";
// The tokens of format 2, which has no column scales.
constexpr std::string_view kInt8Token2 = "<Int8Weights>";
constexpr std::string_view kFloat16Token2 = "<Float16Weights>";

// A half has a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction. Below 2^-14 it
// is a multiple of 2^-24.
constexpr uint32 kHalfSign = 0x8000;
constexpr uint32 kLeastNormalHalf = 0x400;
constexpr uint32 kRebias = (127U - 15U) << 10U;
constexpr float kLargestHalf = 65504;

/// To the nearest, and in a tie to the even one. The value must fit.
uint16_t ToHalf(float value) {
  const float size = std::abs(value);
  const auto bits = std::bit_cast<uint32>(size);
  const uint32 half = size < 0x1p-14f ? std::lrint(size * 0x1p24f)
                                      : ((bits + 0xfffU + (bits >> 13U & 1U)) >> 13U) - kRebias;
  return half | (std::signbit(value) ? kHalfSign : 0);
}

float FromHalf(uint32 half) {
  const uint32 size = half & ~kHalfSign;
  const float value = size < kLeastNormalHalf ? static_cast<float>(size) * 0x1p-24f
                                              : std::bit_cast<float>((size + kRebias) << 13U);
  return std::bit_cast<float>(std::bit_cast<uint32>(value) | (half & kHalfSign) << 16U);
}

/// Raw in a binary file, and a list of integers in text.
template <class T>
std::vector<T> ReadCodes(TokenReader &reader, size_t count) {
  if (reader.Binary()) return ReadRawArray<T>(reader.Bytes(), count);
  std::vector<int32> numbers;
  reader.Read(numbers);
  if (numbers.size() != count) Fail("expected {} weights, got {}", count, numbers.size());
  for (const int32 number : numbers) {
    if (!std::in_range<T>(number)) Fail("the code {} is out of range", number);
  }
  return {numbers.begin(), numbers.end()};
}

template <class T>
void WriteCodes(TokenWriter &writer, const std::vector<T> &codes) {
  if (writer.Binary()) return WriteRaw(writer.Bytes(), codes.data(), codes.size());
  const std::vector<int32> numbers(codes.begin(), codes.end());
  writer.Write(std::span(numbers));
}

void CheckFinite(ConstMatrixView weights) {
  for (int32 r = 0; r < weights.rows; ++r) {
    for (const float weight : std::span(weights.Row(r), weights.cols)) {
      if (!std::isfinite(weight)) Fail("a weight is {}", weight);
    }
  }
}

/// A power of two that is at most `size` and more than half of it, or else the least normal float.
float PowerOfTwoBelow(float size) { return std::ldexp(1.0f, std::ilogb(std::max(size, FLT_MIN))); }

Vector ReadValues(TokenReader &reader, std::string_view what, int32 count) {
  Vector values;
  reader.Read(values);
  if (std::ssize(values) != count) Fail("it has {} {}, and needs {}", values.size(), what, count);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    Fail("its {} are not all finite", what);
  return values;
}

}  // namespace

StoredWeights StoredWeights::InInt8(ConstMatrixView weights, const ExpectedInput &input) {
  CheckFinite(weights);
  StoredWeights stored;
  stored.weights_ = Quantize(weights, input);
  return stored;
}

/// Powers of two bring each column's largest weight near 1, and then each row's. So a column or a
/// row that is far larger or smaller than the rest keeps all of its 11 bits.
StoredWeights StoredWeights::InFloat16(ConstMatrixView weights) {
  CheckFinite(weights);
  StoredWeights stored;
  stored.weights_ = {
      .rows = weights.rows, .cols = weights.cols, .column_scales = Vector(weights.cols)};
  Vector &column_scales = stored.weights_.column_scales;
  for (int32 r = 0; r < weights.rows; ++r) {
    for (int32 c = 0; c < weights.cols; ++c)
      column_scales[c] = std::max(column_scales[c], std::abs(weights(r, c)));
  }
  std::ranges::transform(column_scales, column_scales.begin(), PowerOfTwoBelow);
  for (int32 r = 0; r < weights.rows; ++r) {
    float peak = 0;
    for (int32 c = 0; c < weights.cols; ++c)
      peak = std::max(peak, std::abs(weights(r, c) / column_scales[c]));
    const float row_scale = stored.weights_.row_scales.emplace_back(PowerOfTwoBelow(peak));
    for (int32 c = 0; c < weights.cols; ++c)
      stored.halves_.push_back(ToHalf(weights(r, c) / column_scales[c] / row_scale));
  }
  return stored;
}

std::optional<StoredWeights> StoredWeights::ReadIfNext(TokenReader &reader) {
  for (const std::string_view token : {kInt8Token, kFloat16Token, kInt8Token2, kFloat16Token2}) {
    if (!reader.Accept(token)) continue;
    StoredWeights stored;
    InContext(token, [&] {
      stored.Read(reader, token == kInt8Token || token == kInt8Token2,
                  token == kInt8Token2 || token == kFloat16Token2);
    });
    return stored;
  }
  return std::nullopt;
}

void StoredWeights::Read(TokenReader &reader, bool is_int8, bool is_format_2) {
  QuantizedWeights &w = weights_;
  reader.Read(w.rows);
  reader.Read(w.cols);
  if (std::min(w.rows, w.cols) < 1 || std::max(w.rows, w.cols) > kMaxColumns)
    Fail("it is {} x {}; each must be from 1 to {}", w.rows, w.cols, kMaxColumns);
  const int64 count = int64{w.rows} * w.cols;
  if (is_int8 || !is_format_2) w.row_scales = ReadValues(reader, "row scales", w.rows);
  if (!is_format_2) w.column_scales = ReadValues(reader, "column scales", w.cols);
  if (is_int8) {
    w.codes = ReadCodes<int8_t>(reader, count);
    w.codes.shrink_to_fit();
  } else {
    halves_ = ReadCodes<uint16_t>(reader, count);
  }
  if (is_int8 && !is_format_2) {
    w.ninth_bits = ReadCodes<uint8>(reader, DivideUp(count, int64{8}));
    w.row_offsets = ReadValues(reader, "row offsets", w.rows);
    w.centers = ReadValues(reader, "centers", w.cols);
    w.means = ReadValues(reader, "means", w.cols);
    reader.Read(w.tap_dim);
    if (w.tap_dim < 0 || w.tap_dim > w.cols)
      Fail("a tap of {} does not fit {} columns", w.tap_dim, w.cols);
  }
  // What format 2 lacks has no effect.
  w.row_scales.resize(w.rows, 1);
  w.column_scales.resize(w.cols, 1);
  w.row_offsets.resize(w.rows);
  w.centers.resize(w.cols);
  w.means.resize(w.cols);

  const auto largest = [](const Vector &values) {
    return double{std::abs(std::ranges::max(values, {}, [](float v) { return std::abs(v); }))};
  };
  uint32 largest_half = 0;
  for (const uint32 half : halves_) largest_half = std::max(largest_half, half & ~kHalfSign);
  const double largest_code = is_int8 ? 129 : FromHalf(largest_half);
  if (largest_code > kLargestHalf ||
      largest_code * largest(w.row_scales) * largest(w.column_scales) > FLT_MAX)
    Fail("a weight is not finite");
}

void StoredWeights::Write(TokenWriter &writer) const {
  writer.WriteToken(halves_.empty() ? kInt8Token : kFloat16Token);
  writer.Write(weights_.rows);
  writer.Write(weights_.cols);
  writer.Write(ConstVectorView(weights_.row_scales));
  writer.Write(ConstVectorView(weights_.column_scales));
  if (!halves_.empty()) return WriteCodes(writer, halves_);
  WriteCodes(writer, weights_.codes);
  WriteCodes(writer, weights_.ninth_bits);
  for (const Vector *values : {&weights_.row_offsets, &weights_.centers, &weights_.means})
    writer.Write(ConstVectorView(*values));
  writer.Write(weights_.tap_dim);
}

CuMatrix StoredWeights::Widened() const {
  constexpr int32 kValuesAtOnce = 1 << 14;
  const QuantizedWeights &w = weights_;
  CuMatrix widened(w.rows, w.cols, Init::kUndefined);
  Matrix some(std::clamp(kValuesAtOnce / w.cols, 1, w.rows), w.cols, Init::kUndefined);
  for (int32 first = 0; first < w.rows; first += some.NumRows()) {
    const MatrixView rows = some.View().RowRange(0, std::min(some.NumRows(), w.rows - first));
    for (int32 r = first; r < first + rows.rows; ++r) {
      for (int32 c = 0; c < w.cols; ++c) {
        const float code =
            halves_.empty() ? w.FineCode(r, c) : FromHalf(halves_[int64{r} * w.cols + c]);
        rows(r - first, c) = code * w.row_scales[r] * w.column_scales[c];
      }
    }
    Upload(rows, widened.View().RowRange(first, rows.rows));
  }
  return widened;
}

}  // namespace nnetkit
