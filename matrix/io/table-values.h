#pragma once

// How each type of value is stored after its key, or alone in a file.

#include "matrix/error.h"
#include "matrix/io/table.h"
#include "matrix/io/token-stream.h"

namespace nnetkit {

void ReadValue(Input &input, Matrix &value);
void ReadValue(Input &input, Vector &value);
void ReadValue(Input &input, int32 &value);
void ReadValue(Input &input, float &value);
void ReadValue(Input &input, std::string &value);
void ReadValue(Input &input, std::vector<int32> &value);
void ReadValue(Input &input, Posterior &value);

struct Encoding {
  bool binary = true;
  Compression compression = Compression::kNone;
};

void WriteValue(Output &output, Encoding encoding, ConstMatrixView value);
void WriteValue(Output &output, Encoding encoding, ConstVectorView value);
void WriteValue(Output &output, Encoding encoding, int32 value);
void WriteValue(Output &output, Encoding encoding, float value);
void WriteValue(Output &output, Encoding encoding, const std::string &value);
void WriteValue(Output &output, Encoding encoding, const std::vector<int32> &value);
void WriteValue(Output &output, Encoding encoding, const Posterior &value);

/// Throws unless `word` could be read back as a key or label.
void CheckWord(std::string_view word, std::string_view what);

struct ValuePart;

/// A value of a table that may hold either matrices or vectors.
struct Array {
  enum Kind {
    kMatrix,
    kVector,
    kOneLine,  ///< Text such as "[ 1 2 ]": Kaldi writes vectors so, and reads it as either.
  };

  Kind kind = kMatrix;
  Matrix values;  ///< A vector is one row.
};

struct ArrayView {
  ConstMatrixView values;
  bool is_vector = false;
};

void WriteValue(Output &output, Encoding encoding, ArrayView array);
void ReadValue(Input &input, Array &array);
Array SelectRows(const Array &whole, const ValuePart &part);
void KeepColumns(Array &array, const ValuePart &part);

}  // namespace nnetkit
