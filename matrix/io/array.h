#pragma once

// For tables of which it is not known whether they hold matrices or vectors:
// SequentialReader<Array> and TableWriter<ArrayView>.

#include "matrix/io/table-values.h"

namespace nnetkit {

struct ValuePart;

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
