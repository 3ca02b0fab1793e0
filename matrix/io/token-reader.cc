// Reads Kaldi's tokens, numbers and matrices, in text or binary.

#include <algorithm>

#include "matrix/error.h"
#include "matrix/io/compressed.h"
#include "matrix/io/file.h"
#include "matrix/io/raw-bytes.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

/// Skips white space, and returns the byte after it, which must exist.
int PeekPastSpace(Input &input) {
  while (IsSpace(input.Peek())) input.Get();
  if (input.Peek() >= 0) return input.Peek();
  if (input.Position() == 0) Fail("the file is empty");
  Fail("the file is cut short: it ends after {} bytes", input.Position());
}

template <class Predicate>
std::string_view ReadWord(Input &input, Predicate belongs) {
  PeekPastSpace(input);
  const std::string_view word = input.ReadWhile(belongs, kMaxTokenLength + 1);
  if (word.size() > kMaxTokenLength) {
    Fail("the token {} is too long: over {} bytes", Quoted(word.substr(0, 20)), kMaxTokenLength);
  }
  return word;
}

std::string_view ReadWord(Input &input) {
  return ReadWord(input, [](char c) { return !IsSpace(c); });
}

/// Reads "[", calls `item` for each word and `end_row` at each line end, ";" and the "]".
template <class Item, class EndRow>
void ReadBracketed(Input &input, std::string_view what, const Item &item, const EndRow &end_row) {
  if (PeekPastSpace(input) != '[') {
    Fail("expected {}, which starts with \"[\", got {}", what, Quoted(input.Lookahead(16)));
  }
  input.Get();
  for (int c = 0; c != ']';) {
    c = input.Peek();
    if (c == '\n' || c == '\r' || c == ';' || c == ']') {
      input.Get();
      end_row();
    } else if (IsSpace(c)) {
      input.Get();
    } else {
      item(ReadWord(input, [](char b) { return !IsSpace(b) && b != ']' && b != ';'; }));
    }
  }
}

Matrix ReadTextMatrix(Input &input, std::string_view what) {
  Matrix matrix;
  Vector row;
  int32 rows = 0;
  const auto add_value = [&](std::string_view word) {
    if (row.size() == kMaxColumns) Fail("a row is too long: over {} values", kMaxColumns);
    row.push_back(Parse<float>(word));
  };
  const auto end_row = [&] {
    if (row.empty()) return;
    if (rows == 0) matrix = Matrix(1, static_cast<int32>(row.size()), Init::kUndefined);
    if (std::ssize(row) != matrix.NumCols()) {
      Fail("row {} has {} values, but the rows before it have {}", rows + 1, row.size(),
           matrix.NumCols());
    }
    if (rows > INT32_MAX / 2) Fail("a matrix is too long: over {} rows", INT32_MAX / 2);
    if (rows == matrix.NumRows()) matrix.ResizeRows(2 * rows);
    std::ranges::copy(row, matrix.Row(rows++).begin());
    row.clear();
  };
  ReadBracketed(input, what, add_value, end_row);
  matrix.ResizeRows(rows);
  return matrix;
}

[[noreturn]] void FailSizeByte(int size, std::string_view wanted) {
  Fail("the data is damaged or of another type: expected {}, got the size byte {}", wanted, size);
}

void ExpectIntSize(Input &input) {
  if (const int size = ReadRaw<uint8>(input); size != 4) FailSizeByte(size, "an integer");
}

/// A size byte and an int32, which also start a list.
int32 ReadCount(Input &input) {
  ExpectIntSize(input);
  const auto count = ReadRaw<int32>(input);
  if (count < 0) Fail("the data is damaged: it gives a size of {}", count);
  return count;
}

/// Reads `count` floats or doubles into floats.
void ReadReals(Input &input, bool doubles, float *values, size_t count) {
  if (!doubles) return input.Read(values, count * sizeof(float));
  constexpr size_t kBlock = 1 << 13;
  for (size_t done = 0; done < count; done += kBlock) {
    std::ranges::copy(ReadRawArray<double>(input, std::min(kBlock, count - done)), values + done);
  }
}

Matrix ReadBinaryMatrix(Input &input, bool doubles) {
  const int32 rows = ReadCount(input), cols = ReadCount(input);
  if (cols > kMaxColumns) Fail("a matrix has {} columns; the limit is {}", cols, kMaxColumns);
  if (rows == 0 || cols == 0) return {};
  Matrix matrix(0, cols);
  try {
    ReadInSteps(input, rows, cols * (doubles ? sizeof(double) : sizeof(float)), [&](uint64 size) {
      const int32 done = matrix.NumRows();
      matrix.ResizeRows(static_cast<int32>(size));
      ReadReals(input, doubles, matrix.View().Row(done), (size - done) * cols);
    });
  } catch (const Error &error) {
    Fail("{}, inside a matrix of {} x {}", error.what(), rows, cols);
  }
  return matrix;
}

bool IsCompressed(std::string_view token) {
  return token == "CM" || token == "CM2" || token == "CM3";
}

[[noreturn]] void FailType(std::string_view wanted, std::string_view token) {
  if (token == "FV" || token == "DV") Fail("expected {}, got a vector", wanted);
  if (token == "FM" || token == "DM" || IsCompressed(token))
    Fail("expected {}, got a matrix", wanted);
  if (token.starts_with('\4')) Fail("expected {}, got integers", wanted);
  Fail("expected {}, got {}", wanted, Quoted(token.substr(0, 32)));
}

/// The token that starts a binary vector or matrix. Other bytes may follow for long with no space.
std::string ReadType(Input &input) {
  std::string type(input.ReadWhile([](char c) { return c != ' '; }, 32));
  ReadRaw<char>(input);
  return type;
}

template <class T>
T ReadWholeFile(const std::string &rxfilename) {
  const InputName name(rxfilename);
  if (name.kind == InputName::kCommand) {
    Fail("{} must be a file; commands run only from arguments and scp entries", Quoted(rxfilename));
  }
  FileClaim().AddInput(name.target);
  T value;
  ReadTokenFile(rxfilename, [&](TokenReader &reader) { reader.Read(value); });
  return value;
}

}  // namespace

TokenReader::TokenReader(Input &input) : input_(input), binary_(input.Peek() == '\0') {
  if (!binary_) return;
  input.Get();
  if (ReadRaw<char>(input) != 'B') Fail("this is neither text nor Kaldi's binary format");
}

const std::string &TokenReader::PeekToken() {
  if (peeked_.empty()) {
    peeked_ = ReadWord(input_);
    // In binary a token always has its space, so one at the very end is only a part.
    if (binary_ && input_.Peek() < 0) PeekPastSpace(input_);
    if (input_.Peek() == ' ') input_.Get();
  }
  return peeked_;
}

std::string TokenReader::ReadToken() {
  PeekToken();
  return std::exchange(peeked_, {});
}

bool TokenReader::Accept(std::string_view token) {
  if (PeekToken() != token) return false;
  peeked_.clear();
  return true;
}

void TokenReader::Expect(std::string_view token) {
  if (Accept(token)) return;
  if (token.starts_with(peeked_)) PeekPastSpace(input_);
  Fail("expected {}, got {}", token, Quoted(peeked_));
}

void TokenReader::Read(bool &value) {
  assert(peeked_.empty());
  if (!binary_) {
    value = Parse<bool>(ReadWord(input_));
    return;
  }
  const char letter = ReadRaw<char>(input_);
  if (letter != 'T' && letter != 'F') Fail("expected T or F, got {}", Quoted({&letter, 1}));
  value = letter == 'T';
}

void TokenReader::Read(int32 &value) {
  assert(peeked_.empty());
  if (binary_) ExpectIntSize(input_);
  value = binary_ ? ReadRaw<int32>(input_) : Parse<int32>(ReadWord(input_));
}

void TokenReader::Read(float &value) {
  assert(peeked_.empty());
  double wide = 0;
  if (binary_) Read(wide);
  value = binary_ ? static_cast<float>(wide) : Parse<float>(ReadWord(input_));
}

void TokenReader::Read(double &value) {
  assert(peeked_.empty());
  if (!binary_) {
    value = Parse<double>(ReadWord(input_));
    return;
  }
  const int size = ReadRaw<uint8>(input_);
  if (size != sizeof(float) && size != sizeof(double)) FailSizeByte(size, "a real number");
  value = size == sizeof(float) ? ReadRaw<float>(input_) : ReadRaw<double>(input_);
}

void TokenReader::Read(Vector &value) {
  assert(peeked_.empty());
  if (!binary_) {
    const Matrix text = ReadTextMatrix(input_, "a vector");
    if (text.NumRows() > 1) Fail("expected a vector, got a matrix of {} rows", text.NumRows());
    value.assign(text.View().data, text.View().data + text.NumCols());
  } else if (const std::string type = ReadType(input_); type == "FV") {
    value = ReadRawArray<float>(input_, ReadCount(input_));
  } else if (type == "DV") {
    const auto doubles = ReadRawArray<double>(input_, ReadCount(input_));
    value.assign(doubles.begin(), doubles.end());
  } else {
    FailType("a vector", type);
  }
}

void TokenReader::Read(Matrix &value) {
  assert(peeked_.empty());
  if (!binary_) {
    value = ReadTextMatrix(input_, "a matrix");
  } else if (const std::string type = ReadType(input_); type == "FM" || type == "DM") {
    value = ReadBinaryMatrix(input_, type == "DM");
  } else if (IsCompressed(type)) {
    value = ReadCompressed(input_, type);
  } else {
    FailType("a matrix", type);
  }
}

void TokenReader::Read(std::vector<int32> &value) {
  assert(peeked_.empty());
  if (binary_) {
    value = ReadRawArray<int32>(input_, ReadCount(input_));
    return;
  }
  value.clear();
  const auto add = [&](std::string_view word) { value.push_back(Parse<int32>(word)); };
  ReadBracketed(input_, "a list of integers", add, [] {});
}

void TokenReader::Read(IntPairs &value) {
  assert(peeked_.empty());
  value.clear();
  if (binary_) {
    const auto flat = ReadRawArray<int32>(input_, 2 * int64{ReadCount(input_)});
    for (size_t i = 0; i < flat.size(); i += 2) value.emplace_back(flat[i], flat[i + 1]);
    return;
  }
  const auto add = [&](std::string_view word) {
    const std::vector<std::string_view> halves = Split(word, ",");
    if (halves.size() != 2) Fail("expected a pair such as -1,0, got {}", Quoted(word));
    value.emplace_back(Parse<int32>(halves[0]), Parse<int32>(halves[1]));
  };
  ReadBracketed(input_, "a list of pairs", add, [] {});
}

void ReadTokenFile(const std::string &rxfilename, const std::function<void(TokenReader &)> &read) {
  Input input(rxfilename);
  InContext(input.Name(), [&] {
    TokenReader reader(input);
    read(reader);
  });
  input.Close();
}

Matrix ReadMatrix(const std::string &rxfilename) { return ReadWholeFile<Matrix>(rxfilename); }
Vector ReadVector(const std::string &rxfilename) { return ReadWholeFile<Vector>(rxfilename); }

}  // namespace nnetkit
