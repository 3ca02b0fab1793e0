#pragma once

// Sends row maps to the device.

#include <span>

#include "cudamatrix/cu-matrix.h"

namespace nnetkit {

/// A copy of row maps on the device. They are mostly evenly spaced, so a GPU is sent their runs,
/// and writes them out itself. No index may be below kNoRow.
CuArray<int32> UploadIndices(std::span<const int32> indices);

}  // namespace nnetkit
