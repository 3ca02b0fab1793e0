// Writes Kaldi's tokens, numbers and matrices, in text or binary.

#include <array>
#include <charconv>
#include <cmath>

#include "matrix/error.h"
#include "matrix/io/raw-bytes.h"
#include "matrix/io/token-stream.h"

namespace nnetkit {
namespace {

/// The shortest text that reads back exactly, and then `end`.
template <class T>
void WriteText(Output &output, T value, char end = ' ') {
  std::array<char, 32> text;
  char *stop = std::to_chars(text.data(), text.data() + text.size() - 1, value).ptr;
  *stop++ = end;
  output.Write({text.data(), stop});
}

template <class T>
void WriteNumber(Output &output, bool binary, T value) {
  if (!binary) return WriteText(output, value);
  const char size = sizeof value;
  WriteRaw(output, &size);
  WriteRaw(output, &value);
}

}  // namespace

TokenWriter::TokenWriter(Output &output, bool binary) : output_(output), binary_(binary) {
  if (binary) output.Write({"\0B", 2});
}

TokenWriter TokenWriter::FiniteOnly() const {
  TokenWriter writer = *this;
  writer.finite_only_ = true;
  return writer;
}

void TokenWriter::CheckFinite(double value) const {
  if (finite_only_ && !std::isfinite(value)) Fail("it holds {}, which is not finite", value);
}

void TokenWriter::CheckFinite(ConstVectorView values) const {
  if (!finite_only_) return;
  for (const float value : values) CheckFinite(value);
}

void TokenWriter::WriteToken(std::string_view token) {
  output_.Write(token);
  output_.Write(" ");
}

void TokenWriter::Write(bool value) {
  output_.Write(value ? "T" : "F");
  if (!binary_) output_.Write(" ");
}

void TokenWriter::Write(int32 value) { WriteNumber(output_, binary_, value); }

void TokenWriter::Write(float value) {
  if (!std::isinf(value)) CheckFinite(value);
  WriteNumber(output_, binary_, value);
}

void TokenWriter::Write(double value) {
  CheckFinite(value);
  WriteNumber(output_, binary_, value);
}

void TokenWriter::Write(ConstVectorView value) {
  CheckFinite(value);
  if (binary_) {
    WriteToken("FV");
    Write(static_cast<int32>(value.size()));
    WriteRaw(output_, value.data(), value.size());
    return;
  }
  output_.Write(" [ ");
  for (const float element : value) WriteText(output_, element);
  output_.Write("]\n");
}

void TokenWriter::Write(ConstMatrixView value) {
  if (value.Empty()) value = {};  // Kaldi has only one empty shape.
  for (int32 r = 0; r < value.rows; ++r) CheckFinite(ConstVectorView(value.Row(r), value.cols));
  if (binary_) {
    WriteToken("FM");
    Write(value.rows);
    Write(value.cols);
    if (value.IsContiguous()) return WriteRaw(output_, value.data, value.Size());
    for (int32 r = 0; r < value.rows; ++r) WriteRaw(output_, value.Row(r), value.cols);
    return;
  }
  output_.Write(value.Empty() ? " [ " : " [");
  for (int32 r = 0; r < value.rows; ++r) {
    output_.Write("\n  ");
    for (int32 c = 0; c < value.cols; ++c) WriteText(output_, value(r, c));
  }
  output_.Write("]\n");
}

void TokenWriter::Write(std::span<const int32> value) {
  if (binary_) {
    Write(static_cast<int32>(value.size()));
    WriteRaw(output_, value.data(), value.size());
    return;
  }
  output_.Write("[ ");
  for (const int32 element : value) WriteText(output_, element);
  output_.Write("]\n");
}

void TokenWriter::Write(const IntPairs &value) {
  if (binary_) {
    Write(static_cast<int32>(value.size()));
    for (const auto &[first, second] : value) {
      WriteRaw(output_, &first);
      WriteRaw(output_, &second);
    }
    return;
  }
  output_.Write("[ ");
  for (const auto &[first, second] : value) {
    WriteText(output_, first, ',');
    WriteText(output_, second);
  }
  output_.Write("]\n");
}

void WriteTokenFile(const std::string &wxfilename, bool binary,
                    const std::function<void(TokenWriter &)> &write) {
  Output output(wxfilename);
  TokenWriter writer(output, binary);
  write(writer);
  output.Close();
}

std::string TokenBytes(bool binary, const std::function<void(TokenWriter &)> &write) {
  std::string bytes;
  Output output(&bytes);
  TokenWriter writer(output, binary);
  write(writer);
  return bytes;
}

}  // namespace nnetkit
