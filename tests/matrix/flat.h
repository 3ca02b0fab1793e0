#pragma once

#include "matrix/matrix.h"

namespace nnetkit::test {

/// The rows end to end, to be compared with ==.
inline Vector Flat(ConstMatrixView view) {
  const Matrix copy(view);
  return {copy.View().data, copy.View().data + view.Size()};
}

}  // namespace nnetkit::test
