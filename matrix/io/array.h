#pragma once

// For tables of which it is not known whether they hold matrices or vectors:
// SequentialReader<Array>.

#include "matrix/io/input.h"
#include "matrix/matrix.h"

namespace nnetkit {

struct Part;

struct Array {
  enum Kind {
    kMatrix,
    kVector,
    kOneLine,  ///< Text such as "[ 1 2 ]": Kaldi writes vectors so, and reads it as either.
  };

  Kind kind = kMatrix;
  Matrix values;  ///< A vector is one row.
};

void ReadValue(Input &input, Array &array);
Array SelectRows(const Array &whole, const Part &part);
void KeepColumns(Array &array, const Part &part);

}  // namespace nnetkit
