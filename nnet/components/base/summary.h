#pragma once

// The summary of a vector that nnet-info prints.

#include <string>

#include "matrix/matrix.h"

namespace nnetkit {

/// "[percentiles(0,1,2,5 10,...)=(...), mean=0.4, stddev=0.1]", as Kaldi's scripts read it from
/// nnet-info. `values` is not empty.
std::string Summary(ConstVectorView values);

}  // namespace nnetkit
