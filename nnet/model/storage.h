#pragma once

#include <string_view>

#include "nnet/nnet.h"

namespace nnetkit {

/// Makes the network write its matrices of weights as "int8", "float16" or "float32". A layer that
/// reads the features themselves is not run in int8, and so takes float16 in its place.
void SetStorage(std::string_view form, Nnet &nnet);

}  // namespace nnetkit
