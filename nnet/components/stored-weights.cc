// Rounds weights to 8 or 16 bits, and reads and writes them.

#include "nnet/components/stored-weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "matrix/error.h"
#include "nnet/components/raw-values.h"

namespace nnetkit {
namespace {

constexpr std::string_view kInt8Token = "<Int8Weights>";
constexpr std::string_view kFloat16Token = "<Float16Weights>";

// A half has a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction. Below 2^-14 it
// is a multiple of 2^-24.
constexpr uint32 kHalfSign = 0x8000;
constexpr uint32 kHalfInfinity = 0x7c00;
constexpr uint32 kLeastNormalHalf = 0x400;
constexpr uint32 kRebias = (127U - 15U) << 10U;
constexpr float kLargestHalf = 65504;

/// To the nearest, and in a tie to the even one.
uint16_t ToHalf(float value) {
  const float size = std::abs(value);
  if (!(size <= kLargestHalf)) Fail("the weight {} does not fit in float16", value);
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
  if (reader.Binary()) return ReadRaw<T>(reader, count);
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
  if (writer.Binary()) return WriteRaw<T>(writer, codes);
  const std::vector<int32> numbers(codes.begin(), codes.end());
  writer.Write(std::span(numbers));
}

}  // namespace

StoredWeights::StoredWeights(ConstMatrixView weights, Storage storage)
    : rows_(weights.rows), cols_(weights.cols) {
  for (int32 r = 0; r < rows_; ++r) {
    const std::span row(weights.Row(r), cols_);
    if (storage == Storage::kFloat16) {
      for (const float weight : row) halves_.push_back(ToHalf(weight));
      continue;
    }
    float peak = 0;
    for (const float weight : row) {
      if (!std::isfinite(weight)) Fail("the weight {} does not fit in int8", weight);
      peak = std::max(peak, std::abs(weight));
    }
    scales_.push_back(peak / 127);
    const double gain = peak == 0 ? 0 : 127.0 / peak;
    for (const float weight : row) codes_.push_back(static_cast<int8_t>(std::lrint(weight * gain)));
  }
}

std::optional<StoredWeights> StoredWeights::ReadIfNext(TokenReader &reader) {
  const bool is_int8 = reader.Accept(kInt8Token);
  if (!is_int8 && !reader.Accept(kFloat16Token)) return std::nullopt;
  return InContext(is_int8 ? kInt8Token : kFloat16Token, [&] {
    StoredWeights stored;
    reader.Read(stored.rows_);
    reader.Read(stored.cols_);
    if (std::min(stored.rows_, stored.cols_) < 1 ||
        std::max(stored.rows_, stored.cols_) > kMaxColumns)
      Fail("it is {} x {}; each must be from 1 to {}", stored.rows_, stored.cols_, kMaxColumns);
    const size_t count = static_cast<size_t>(stored.rows_) * stored.cols_;
    if (is_int8) {
      reader.Read(stored.scales_);
      if (std::ssize(stored.scales_) != stored.rows_)
        Fail("it has {} scales for {} rows", stored.scales_.size(), stored.rows_);
      stored.codes_ = ReadCodes<int8_t>(reader, count);
      stored.codes_.shrink_to_fit();
    } else {
      stored.halves_ = ReadCodes<uint16_t>(reader, count);
    }
    if (std::ranges::any_of(stored.scales_,
                            [](float scale) { return !std::isfinite(scale * 127); }) ||
        std::ranges::any_of(stored.halves_,
                            [](uint32 half) { return (half & ~kHalfSign) >= kHalfInfinity; }))
      Fail("a weight is not finite");
    return stored;
  });
}

void StoredWeights::Write(TokenWriter &writer) const {
  writer.WriteToken(halves_.empty() ? kInt8Token : kFloat16Token);
  writer.Write(rows_);
  writer.Write(cols_);
  if (!halves_.empty()) return WriteCodes(writer, halves_);
  writer.Write(ConstVectorView(scales_));
  WriteCodes(writer, codes_);
}

CuMatrix StoredWeights::Widened() const {
  constexpr int32 kValuesAtOnce = 1 << 14;
  CuMatrix weights(rows_, cols_, Init::kUndefined);
  Matrix some(std::clamp(kValuesAtOnce / cols_, 1, rows_), cols_, Init::kUndefined);
  for (int32 first = 0; first < rows_; first += some.NumRows()) {
    const MatrixView rows = some.View().RowRange(0, std::min(some.NumRows(), rows_ - first));
    for (int32 r = 0; r < rows.rows; ++r) {
      const int64 begin = int64{first + r} * cols_;
      if (halves_.empty()) {
        std::transform(
            &codes_[begin], &codes_[begin] + cols_, rows.Row(r),
            [scale = scales_[first + r]](int8_t code) { return scale * static_cast<float>(code); });
      } else {
        std::transform(&halves_[begin], &halves_[begin] + cols_, rows.Row(r), FromHalf);
      }
    }
    Upload(rows, weights.View().RowRange(first, rows.rows));
  }
  return weights;
}

}  // namespace nnetkit
