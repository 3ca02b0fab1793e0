#pragma once

// Kaldi's encoding of tokens, numbers, vectors and matrices, in text and in binary.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "matrix/io/input.h"
#include "matrix/io/output.h"
#include "matrix/matrix.h"

namespace nnetkit {

inline constexpr size_t kMaxTokenLength = 4096;
inline constexpr int32 kMaxColumns = 1 << 24;

using IntPairs = std::vector<std::pair<int32, int32>>;

/// Errors give the cause alone; the caller knows the file and the entry.
class TokenReader {
 public:
  /// Consumes the binary mark, if `input` stands at one.
  explicit TokenReader(Input &input);

  bool Binary() const { return binary_; }

  std::string ReadToken();
  /// The next token, which is not consumed. Only a token may be read next.
  const std::string &PeekToken();
  /// Consumes the next token if it is `token`; otherwise as PeekToken.
  bool Accept(std::string_view token);
  void Expect(std::string_view token);

  void Read(bool &value);
  void Read(int32 &value);
  void Read(float &value);
  void Read(double &value);
  void Read(Vector &value);
  void Read(Matrix &value);
  void Read(std::vector<int32> &value);
  void Read(IntPairs &value);

  /// For what is not tokens, such as a model's node lines. No token may have been peeked.
  Input &Bytes() { return input_; }

 private:
  Input &input_;
  bool binary_ = false;
  std::string peeked_;
};

class TokenWriter {
 public:
  /// Writes the binary mark, if `binary`.
  TokenWriter(Output &output, bool binary);

  bool Binary() const { return binary_; }

  /// A writer to the same output that throws at a NaN or an infinity. A single float may still be
  /// infinite: it is a setting, such as a value to pad with.
  TokenWriter FiniteOnly() const;

  void WriteToken(std::string_view token);
  /// A token, and the value after it.
  void WriteField(std::string_view token, const auto &value) {
    WriteToken(token);
    Write(value);
  }
  /// Does nothing in binary.
  void EndLine() { output_.Write(binary_ ? "" : "\n"); }
  void Write(bool value);
  void Write(int32 value);
  void Write(float value);
  void Write(double value);
  void Write(ConstVectorView value);
  void Write(ConstMatrixView value);
  void Write(std::span<const int32> value);
  void Write(const IntPairs &value);

  Output &Bytes() { return output_; }

 private:
  void CheckFinite(double value) const;
  void CheckFinite(ConstVectorView values) const;

  Output &output_;
  bool binary_;
  bool finite_only_ = false;
};

/// The next value, after `token` if that is not empty.
template <class T>
T ReadField(TokenReader &reader, std::string_view token = "") {
  if (!token.empty()) reader.Expect(token);
  T value{};
  reader.Read(value);
  return value;
}

/// Opens a file for `read` or `write`, and closes it. Errors name the file.
void ReadTokenFile(const std::string &rxfilename, const std::function<void(TokenReader &)> &read);
void WriteTokenFile(const std::string &wxfilename, bool binary,
                    const std::function<void(TokenWriter &)> &write);
/// The bytes that WriteTokenFile would write.
std::string TokenBytes(bool binary, const std::function<void(TokenWriter &)> &write);

/// A file that holds one matrix or vector. Configs name such files, so commands are refused.
Matrix ReadMatrix(const std::string &rxfilename);
Vector ReadVector(const std::string &rxfilename);

}  // namespace nnetkit
