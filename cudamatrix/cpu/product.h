#pragma once

// The CPU's matrix products.

#include <memory>

#include "cudamatrix/kernels/product.h"

namespace nnetkit::cpu {

void Run(const cu::MatMul &matmul);
void Run(const cu::Product &product);
std::unique_ptr<cu::PreparedWeights> PrepareWeights(CuConstView weights,
                                                    std::span<const int32> spans);

}  // namespace nnetkit::cpu
