#include "matrix/io/table-parts.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "matrix/io/token-stream.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

using namespace std::string_view_literals;

// Segment times, rounded to frames, can overshoot a recording's features by a window.
constexpr int32 kFrameSlack = 3;

/// One side of the comma in `range`. Its last index may lie up to `slack` beyond the end.
ValuePart::Span ParseSpan(const std::optional<std::string> &range, size_t side, int32 size,
                          int32 slack, std::string_view unit) {
  if (!range) return {0, size};
  const std::vector<std::string_view> sides = Split(*range, ",");
  if (sides.empty() || sides.size() > 2) {
    Fail("expected a range such as [0:9] or [0:9,3:5], got {}", Quoted(*range));
  }
  if (side >= sides.size() || sides[side] == ":") return {0, size};
  const std::vector<std::string_view> ends = Split(sides[side], ":");
  if (ends.size() != 2) Fail("expected a range such as 0:9, got {}", Quoted(sides[side]));
  const auto first = Parse<int32>(ends[0]), last = Parse<int32>(ends[1]);
  if (first < 0 || first > last || first >= size || last - slack >= size) {
    Fail("the range {}:{} does not fit {} {}", first, last, size, unit);
  }
  return {first, std::min(last, size - 1) - first + 1};
}

/// Where things lie in a binary value, in bytes from its start.
struct Layout {
  std::string_view start;
  int64 rows_at;
  int64 cols_at;  ///< 0 in a vector.
  int64 header;
  int64 element;
  /// CM holds 8 bytes of quartiles for each column, and then one column after another.
  bool by_column = false;
};

constexpr Layout kIntegers = {"\0B\4"sv, 3, 0, 7, 5};
constexpr auto kReals = std::to_array<Layout>({
    {"\0BFM \4"sv, 6, 11, 15, 4},
    {"\0BDM \4"sv, 6, 11, 15, 8},
    {"\0BFV \4"sv, 6, 0, 10, 4},
    {"\0BDV \4"sv, 6, 0, 10, 8},
    {"\0BCM "sv, 13, 17, 21, 1, true},
    {"\0BCM2 "sv, 14, 18, 22, 2},
    {"\0BCM3 "sv, 14, 18, 22, 1},
});
constexpr int64 kQuartileBytes = 8;

const Layout *FindLayout(Input &input, bool integers) {
  const auto fits = [&](const Layout &layout) {
    return input.Holds(layout.header) && input.Lookahead(layout.header).starts_with(layout.start);
  };
  if (integers) return fits(kIntegers) ? &kIntegers : nullptr;
  const auto *found = std::ranges::find_if(kReals, fits);
  return found == kReals.end() ? nullptr : found;
}

}  // namespace

ValuePart::Span ValuePart::Rows(int32 num_rows) const {
  const Span all = ParseSpan(range, 0, num_rows, kFrameSlack, "rows");
  const auto clip = [&](int64 row) {
    return static_cast<int32>(std::clamp<int64>(row, 0, all.count));
  };
  const int32 first = clip(window.first), end = clip(int64{window.first} + window.count);
  return {all.first + first, std::max(end - first, 0)};
}

ValuePart::Span ValuePart::Columns(int32 num_cols) const {
  return ParseSpan(range, 1, num_cols, 0, "columns");
}

Matrix SelectRows(const Matrix &whole, const ValuePart &part) {
  const auto [first, count] = part.Rows(whole.NumRows());
  return Matrix(whole.View().RowRange(first, count));
}

void KeepColumns(Matrix &value, const ValuePart &part) {
  if (value.NumRows() == 0) return;
  const auto [first, count] = part.Columns(value.NumCols());
  if (count < value.NumCols()) value = Matrix(value.View().ColRange(first, count));
}

std::optional<std::string> CutRows(Input &input, const ValuePart &part, bool integers) {
  const Layout *layout = input.IsPlainFile() ? FindLayout(input, integers) : nullptr;
  if (layout == nullptr) return std::nullopt;
  std::string bytes(input.Lookahead(layout->header));
  int32 rows = 0, cols = 1;
  std::memcpy(&rows, &bytes[layout->rows_at], sizeof rows);
  if (layout->cols_at > 0) std::memcpy(&cols, &bytes[layout->cols_at], sizeof cols);
  if (rows <= 0 || cols <= 0 || cols > kMaxColumns) return std::nullopt;
  const int64 row_bytes = cols * layout->element;
  const int64 data_at = layout->header + (layout->by_column ? cols * kQuartileBytes : 0);
  if (!input.Holds(data_at + rows * row_bytes)) return std::nullopt;

  const auto [first, count] = part.Rows(rows);
  std::memcpy(&bytes[layout->rows_at], &count, sizeof count);
  bytes.reserve(data_at + count * row_bytes);
  const auto append = [&](int64 at, int64 size) {
    bytes.resize(bytes.size() + size);
    input.ReadAt(input.Position() + at, &bytes[bytes.size() - size], size);
  };
  if (layout->by_column) {
    append(layout->header, cols * kQuartileBytes);
    for (int64 c = 0; c < cols; ++c) append(data_at + c * rows + first, count);
  } else {
    append(data_at + first * row_bytes, count * row_bytes);
  }
  return bytes;
}

}  // namespace nnetkit
