#include "matrix/io/array.h"

#include "matrix/io/table-parts.h"

namespace nnetkit {
namespace {

using namespace std::string_view_literals;

/// Looks no further than it must, since the rest may not have arrived.
bool FollowsOnOneLine(Input &input) {
  constexpr size_t kMostBlanks = 64;
  for (size_t size = 1; size < kMostBlanks && input.Lookahead(size).size() == size; ++size) {
    const char last = input.Lookahead(size).back();
    if (last != ' ' && last != '\t' && last != '[')
      return !IsSpace(last) && last != ']' && last != 0;
  }
  return false;
}

}  // namespace

void WriteValue(Output &output, Encoding encoding, ArrayView array) {
  if (!array.is_vector) return WriteValue(output, encoding, array.values);
  WriteValue(output, encoding, ConstVectorView(array.values.data, array.values.cols));
}

void ReadValue(Input &input, Array &array) {
  const std::string_view start = input.Peek() == 0 ? input.Lookahead(4) : "";
  if (start == "\0BFV"sv || start == "\0BDV"sv) {
    Vector vector;
    ReadValue(input, vector);
    array = {Array::kVector, Matrix(AsRow(vector))};
    return;
  }
  const bool on_one_line = FollowsOnOneLine(input);
  ReadValue(input, array.values);
  array.kind = on_one_line && array.values.NumRows() == 1 ? Array::kOneLine : Array::kMatrix;
}

Array SelectRows(const Array &whole, const ValuePart &part) {
  if (whole.kind != Array::kVector) return {whole.kind, SelectRows(whole.values, part)};
  const auto [first, count] = part.Rows(whole.values.NumCols());
  return {whole.kind, Matrix(whole.values.View().ColRange(first, count))};
}

void KeepColumns(Array &array, const ValuePart &part) {
  Vector any_vector;
  array.kind == Array::kVector ? KeepColumns(any_vector, part) : KeepColumns(array.values, part);
}

}  // namespace nnetkit
