#pragma once

// Products in int8 and bfloat16. Between layers the values stay floats: a product converts its
// input a block of rows at a time, each row once however many taps read it. With 8 bits,
//
//   y[c] = offsets[c] + scales[c] * sum over spans s of
//              scale_s * (codes_s . weights_s[c]) + offset_s * code_sums[s][c]
//
// A row's codes depend on that row alone, and their products are summed exactly. So a result does
// not depend on the other rows, or on how they are cut into blocks.

#include "cudamatrix/cpu/low-precision-weights.h"

namespace nnetkit::cpu {

void Multiply(const cu::Product &product, const LowPrecisionWeights &weights);

}  // namespace nnetkit::cpu
