// Quantizes, reads and writes an 8-bit table.

#include "nnet/components/quantized-table.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "matrix/io/raw-bytes.h"
#include "matrix/io/token-stream.h"
#include "nnet/components/common.h"

namespace nnetkit {
namespace {

/// What follows a row's bytes.
struct Trailer {
  float scale;
  float minimum;
};

int32 RowBytes(int32 cols) { return CheckedDim("a row's size", {cols + int64{sizeof(Trailer)}}); }

void Append(Trailer trailer, std::vector<uint8> &bytes) {
  bytes.resize(bytes.size() + sizeof trailer);
  std::memcpy(&bytes[bytes.size() - sizeof trailer], &trailer, sizeof trailer);
}

std::vector<uint8> QuantizeRows(ConstMatrixView values) {
  std::vector<uint8> bytes;
  bytes.reserve(int64{values.rows} * RowBytes(values.cols));
  for (int32 r = 0; r < values.rows; ++r) {
    const ConstVectorView row(values.Row(r), values.cols);
    const auto [least, most] = std::minmax_element(row.begin(), row.end());
    const float range = *most - *least, inverse_scale = 255 / (range + 1e-8f);
    for (const float value : row) {
      if (!std::isfinite(value) || !std::isfinite(range)) {
        Fail("cannot quantize row {} of the table: its values or their range are not finite", r);
      }
      bytes.push_back(static_cast<uint8>(std::nearbyint((value - *least) * inverse_scale)));
    }
    Append({range / 255, *least}, bytes);
  }
  return bytes;
}

std::vector<uint8> ReadText(TokenReader &reader, int32 rows, int32 cols) {
  Matrix text;
  reader.Read(text);
  CheckShape("the quantized table", text, rows, cols + 2);
  std::vector<uint8> bytes;
  for (int32 r = 0; r < rows; ++r) {
    for (const float value : text.Row(r).first(cols)) {
      const bool is_byte = value >= 0 && value <= 255 && value == std::trunc(value);
      if (!is_byte) Fail("row {} of the quantized table has {}, which is not a byte", r, value);
      bytes.push_back(static_cast<uint8>(value));
    }
    Append({text(r, cols), text(r, cols + 1)}, bytes);
  }
  return bytes;
}

}  // namespace

QuantizedTable::QuantizedTable(ConstMatrixView values)
    : QuantizedTable(values.rows, values.cols, QuantizeRows(values)) {}

QuantizedTable QuantizedTable::Read(TokenReader &reader, int32 rows, int32 cols) {
  const int64 size = int64{rows} * RowBytes(cols);
  return {
      rows, cols,
      reader.Binary() ? ReadRawArray<uint8>(reader.Bytes(), size) : ReadText(reader, rows, cols)};
}

void QuantizedTable::Write(TokenWriter &writer) const {
  const std::vector<uint8> bytes = bytes_.ToHost();
  if (writer.Binary()) return WriteRaw(writer.Bytes(), bytes.data(), bytes.size());
  Matrix text(rows_, cols_ + 2, Init::kUndefined);
  for (int32 r = 0; r < rows_; ++r) {
    const uint8 *row = &bytes[int64{r} * RowBytes(cols_)];
    std::copy_n(row, cols_, &text(r, 0));
    std::memcpy(&text(r, cols_), row + cols_, sizeof(Trailer));
  }
  writer.Write(text.View());
}

void QuantizedTable::Gather(CuSpan<const int32> rows, CuView out) const {
  const int32 width = RowBytes(cols_);
  cu::Run(cu::GatherQuantizedRows{{bytes_.View().data, rows_, width, width}, rows, out});
}

}  // namespace nnetkit
