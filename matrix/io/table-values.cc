#include "matrix/io/table-values.h"

#include <algorithm>

#include "matrix/io/compressed.h"
#include "matrix/io/table-parts.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

std::string RestOfLine(Input &input) {
  std::string line;
  input.ReadLine(line);
  return line;
}

std::string ReadOnlyWord(Input &input) {
  const std::string line = RestOfLine(input);
  const std::vector<std::string_view> words = Words(line);
  if (words.size() != 1) Fail("expected one word after the key, got {}", Quoted(Trim(line)));
  return std::string(words[0]);
}

template <class T>
T ReadScalar(Input &input) {
  TokenReader reader(input);
  return reader.Binary() ? ReadField<T>(reader) : Parse<T>(ReadOnlyWord(input));
}

template <class T>
void WriteScalar(Output &output, bool binary, T value) {
  TokenWriter(output, binary).Write(value);
  if (!binary) output.Write("\n");
}

/// A binary count, and then as many items. The list grows only as they arrive.
template <class ReadItem>
auto ReadList(TokenReader &reader, const ReadItem &read_item) {
  const auto count = ReadField<int32>(reader);
  if (count < 0) Fail("the data is damaged: it gives a size of {}", count);
  std::vector<decltype(read_item())> items;
  while (std::ssize(items) < count) items.push_back(read_item());
  return items;
}

/// "[ 3 0.5 7 0.5 ] [ 3 1 ]"
Posterior ParsePosterior(std::string_view text) {
  Posterior posterior;
  for (text = Trim(text); !text.empty();) {
    const size_t close = text.find(']');
    if (!text.starts_with('[') || close == std::string_view::npos) {
      Fail("expected a posterior such as [ 3 0.5 7 0.5 ], got {}", Quoted(text));
    }
    const std::vector<std::string_view> words = Words(text.substr(1, close - 1));
    if (words.size() % 2 != 0) Fail("frame {} has a class without a weight", posterior.size());
    auto &frame = posterior.emplace_back();
    for (size_t i = 0; i < words.size(); i += 2) {
      frame.emplace_back(Parse<int32>(words[i]), Parse<float>(words[i + 1]));
    }
    text = Trim(text.substr(close + 1));
  }
  return posterior;
}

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

void ReadValue(Input &input, Matrix &value) { TokenReader(input).Read(value); }
void ReadValue(Input &input, Vector &value) { TokenReader(input).Read(value); }

void ReadValue(Input &input, int32 &value) { value = ReadScalar<int32>(input); }
void ReadValue(Input &input, float &value) { value = ReadScalar<float>(input); }

void ReadValue(Input &input, std::string &value) {
  // Words are always text, so a binary label is a number.
  TokenReader reader(input);
  value = reader.Binary() ? std::to_string(ReadField<int32>(reader)) : ReadOnlyWord(input);
  CheckWord(value, "label");
}

void ReadValue(Input &input, std::vector<int32> &value) {
  TokenReader reader(input);
  if (reader.Binary()) {
    value = ReadList(reader, [&] { return ReadField<int32>(reader); });
    return;
  }
  const std::string line = RestOfLine(input);
  std::string_view text = Trim(line);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  value.clear();
  for (const std::string_view word : Words(text)) value.push_back(Parse<int32>(word));
}

void ReadValue(Input &input, Posterior &value) {
  TokenReader reader(input);
  const auto read_pair = [&] {
    const auto label = ReadField<int32>(reader);
    return std::pair(label, ReadField<float>(reader));
  };
  value = reader.Binary() ? ReadList(reader, [&] { return ReadList(reader, read_pair); })
                          : ParsePosterior(RestOfLine(input));
}

void WriteValue(Output &output, Encoding encoding, ConstMatrixView value) {
  TokenWriter writer(output, encoding.binary);
  WriteCompressed(writer, value, encoding.compression);
}

void WriteValue(Output &output, Encoding encoding, ConstVectorView value) {
  TokenWriter(output, encoding.binary).Write(value);
}

void WriteValue(Output &output, Encoding encoding, int32 value) {
  WriteScalar(output, encoding.binary, value);
}

void WriteValue(Output &output, Encoding encoding, float value) {
  WriteScalar(output, encoding.binary, value);
}

void WriteValue(Output &output, Encoding, const std::string &value) {
  CheckWord(value, "label");
  output.Write(value + '\n');
}

void WriteValue(Output &output, Encoding encoding, const std::vector<int32> &value) {
  TokenWriter writer(output, encoding.binary);
  if (encoding.binary) writer.Write(static_cast<int32>(value.size()));
  for (const int32 element : value) writer.Write(element);
  writer.EndLine();
}

void WriteValue(Output &output, Encoding encoding, const Posterior &value) {
  TokenWriter writer(output, encoding.binary);
  if (encoding.binary) writer.Write(static_cast<int32>(value.size()));
  for (const auto &frame : value) {
    encoding.binary ? writer.Write(static_cast<int32>(frame.size())) : writer.WriteToken("[");
    for (const auto &[label, weight] : frame) {
      writer.Write(label);
      writer.Write(weight);
    }
    if (!encoding.binary) writer.WriteToken("]");
  }
  writer.EndLine();
}

void CheckWord(std::string_view word, std::string_view what) {
  if (word.empty() || std::ranges::any_of(word, [](uint8 c) { return c <= ' ' || c == 0x7f; })) {
    Fail("{} is not a valid {}: it must be one word of printable characters", Quoted(word), what);
  }
  if (word.size() > kMaxTokenLength) {
    Fail("the {} {} is too long: over {} bytes", what, Quoted(word), kMaxTokenLength);
  }
}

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
