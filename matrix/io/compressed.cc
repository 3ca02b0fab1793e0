#include "matrix/io/compressed.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "matrix/error.h"
#include "matrix/io/raw-bytes.h"
#include "matrix/log.h"

namespace nnetkit {
namespace {

using uint16 = std::uint16_t;

/// Codes spread evenly from min to min + range.
struct Header {
  float min;
  float range;
  int32 rows;
  int32 cols;

  template <class Code>
  float Decode(Code code) const {
    return min + range * (1.0f / std::numeric_limits<Code>::max()) * code;
  }

  template <class Code>
  Code Encode(float value) const {
    const double fraction = std::clamp((double{value} - min) / range, 0.0, 1.0);
    return static_cast<Code>(std::lrint(fraction * std::numeric_limits<Code>::max()));
  }
};

using Quartiles = std::array<uint16, 4>;

/// A CM column's scale: straight lines through its least value, two quartiles and greatest value.
class ColumnScale {
 public:
  ColumnScale(const Header &header, const Quartiles &quartiles) {
    for (int i = 0; i < 4; ++i) knots_[i] = header.Decode(quartiles[i]);
    for (int i = 0; i < 3; ++i) {
      slopes_[i] = (knots_[i + 1] - knots_[i]) / static_cast<float>(kCodes[i + 1] - kCodes[i]);
    }
  }

  float Decode(uint8 code) const {
    const int piece = (code > kCodes[1]) + (code > kCodes[2]);
    return knots_[piece] + slopes_[piece] * static_cast<float>(code - kCodes[piece]);
  }

  uint8 Encode(float value) const {
    const int piece = (value >= knots_[1]) + (value >= knots_[2]);
    const float codes = slopes_[piece] > 0 ? (value - knots_[piece]) / slopes_[piece] : 0;
    const auto most = static_cast<float>(kCodes[piece + 1] - kCodes[piece]);
    return kCodes[piece] + std::lrint(std::clamp(codes, 0.0f, most));
  }

 private:
  static constexpr std::array<int, 4> kCodes = {0, 64, 192, 255};

  std::array<float, 4> knots_{};
  std::array<float, 3> slopes_{};
};

template <class Code>
Matrix ReadEvenCodes(Input &input, const Header &header) {
  const auto codes = ReadRawArray<Code>(input, int64{header.rows} * header.cols);
  Matrix matrix(header.rows, header.cols, Init::kUndefined);
  std::ranges::transform(codes, matrix.View().data, [=](Code code) { return header.Decode(code); });
  return matrix;
}

Matrix ReadColumnCodes(Input &input, const Header &header) {
  const auto quartiles = ReadRawArray<Quartiles>(input, header.cols);
  const auto codes = ReadRawArray<uint8>(input, int64{header.rows} * header.cols);
  Matrix matrix(header.rows, header.cols, Init::kUndefined);
  const MatrixView view = matrix.View();
  constexpr int64 kBand = 256;  // Rows that stay in cache while their columns are filled.
  for (int64 first = 0; first < view.rows; first += kBand) {
    const int64 end = std::min<int64>(first + kBand, view.rows);
    for (int64 c = 0; c < view.cols; ++c) {
      const ColumnScale scale(header, quartiles[c]);
      for (int64 r = first; r < end; ++r) view(r, c) = scale.Decode(codes[c * view.rows + r]);
    }
  }
  return matrix;
}

std::pair<float, float> Extremes(ConstMatrixView matrix) {
  float least = matrix(0, 0), greatest = least;
  for (int32 r = 0; r < matrix.rows; ++r) {
    for (const float value : std::span(matrix.Row(r), matrix.cols)) {
      if (!std::isfinite(value)) Fail("cannot compress the value {} in row {}", value, r);
      least = std::min(least, value);
      greatest = std::max(greatest, value);
    }
  }
  return {least, greatest};
}

Header MakeHeader(ConstMatrixView matrix, Compression method) {
  const auto [least, greatest] = Extremes(matrix);
  auto [min, max] = std::pair(least, greatest > least ? greatest : least + 1 + std::abs(least));
  if (method == Compression::kInt16) min = -32768, max = 32767;
  if (method == Compression::kUint8) min = 0, max = 255;
  if (method == Compression::kZeroToOne) min = 0, max = 1;
  if (!std::isfinite(max - min)) Fail("cannot compress values from {} to {}", least, greatest);
  if (least < min || greatest > max) {
    Warn("compression clips values from {} to {} to its range, {} to {}", least, greatest, min,
         max);
  }
  return {min, max - min, matrix.rows, matrix.cols};
}

template <class Code>
void WriteEvenCodes(Output &output, ConstMatrixView matrix, const Header &header) {
  std::vector<Code> codes(matrix.cols);
  for (int32 r = 0; r < matrix.rows; ++r) {
    for (int32 c = 0; c < matrix.cols; ++c) codes[c] = header.Encode<Code>(matrix(r, c));
    WriteRaw(output, codes.data(), codes.size());
  }
}

/// Strictly increasing, so that no piece of the scale is flat. Reorders `column`.
Quartiles FindQuartiles(Vector &column, const Header &header) {
  const int64 quarter = std::ssize(column) / 4;
  const std::array<int64, 4> ranks = {0, quarter, 3 * quarter, std::ssize(column) - 1};
  Quartiles quartiles{};
  for (int i = 0; i < 4; ++i) {
    const auto unsorted = column.begin() + (i == 0 ? 0 : ranks[i - 1]);
    std::nth_element(unsorted, column.begin() + ranks[i], column.end());
    quartiles[i] = std::clamp<int>(header.Encode<uint16>(column[ranks[i]]),
                                   i == 0 ? 0 : quartiles[i - 1] + 1, UINT16_MAX - 3 + i);
  }
  return quartiles;
}

void WriteColumnCodes(Output &output, ConstMatrixView matrix, const Header &header) {
  std::vector<Quartiles> quartiles(matrix.cols);
  std::vector<uint8> codes;
  codes.reserve(matrix.Size());
  Vector column(matrix.rows);
  for (int32 c = 0; c < matrix.cols; ++c) {
    for (int32 r = 0; r < matrix.rows; ++r) column[r] = matrix(r, c);
    quartiles[c] = FindQuartiles(column, header);
    const ColumnScale scale(header, quartiles[c]);
    for (int32 r = 0; r < matrix.rows; ++r) codes.push_back(scale.Encode(matrix(r, c)));
  }
  WriteRaw(output, quartiles.data(), quartiles.size());
  WriteRaw(output, codes.data(), codes.size());
}

}  // namespace

Matrix ReadCompressed(Input &input, std::string_view token) {
  const auto header = ReadRaw<Header>(input);
  if (header.rows == 0 || header.cols == 0) {
    // Kaldi writes four bytes too many for an empty matrix. No key or token starts with a zero.
    if (input.Peek() == 0) ReadRaw<int32>(input);
    return {};
  }
  if (header.rows < 0 || header.cols < 0 || header.cols > kMaxColumns ||
      !std::isfinite(header.min + header.range)) {
    Fail("a compressed matrix is damaged: it claims {} x {} values from {} over a range of {}",
         header.rows, header.cols, header.min, header.range);
  }
  if (token == "CM") return ReadColumnCodes(input, header);
  return token == "CM2" ? ReadEvenCodes<uint16>(input, header)
                        : ReadEvenCodes<uint8>(input, header);
}

void WriteCompressed(TokenWriter &writer, ConstMatrixView matrix, Compression method) {
  using enum Compression;
  if (method == kNone || !writer.Binary() || matrix.Empty()) return writer.Write(matrix);
  if (method == kAutomatic) method = matrix.rows > 8 ? kSpeechFeature : kTwoByte;
  const Header header = MakeHeader(matrix, method);
  const auto write = [&](std::string_view token, const auto &write_codes) {
    writer.WriteToken(token);
    WriteRaw(writer.Bytes(), &header);
    write_codes(writer.Bytes(), matrix, header);
  };
  if (method == kSpeechFeature) {
    write("CM", WriteColumnCodes);
  } else if (method == kTwoByte || method == kInt16) {
    write("CM2", WriteEvenCodes<uint16>);
  } else {
    write("CM3", WriteEvenCodes<uint8>);
  }
}

}  // namespace nnetkit
