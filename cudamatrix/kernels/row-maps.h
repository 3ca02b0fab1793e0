#pragma once

// Portable kernels that lay out the row maps and weights of a convolution.

#include "cudamatrix/cu-view.h"

namespace nnetkit::cu {

/// Repeats the row map of one frame for many, whose rows lie `step` apart. Each row of `patterns`
/// yields a row of `out`:  out(k, f * patterns.cols + j) = patterns(k, j) + frames[f] * step, or
/// kNoRow if either is. Without `frames`, they are 0, 1, 2 and so on.
struct RepeatRowMaps {
  View<const int32, DeviceMemory> patterns;
  int32 step = 0;
  View<int32, DeviceMemory> out;
  CuSpan<const int32> frames;

  NNETKIT_PORTABLE int32 Rows() const { return out.cols / patterns.cols; }
  NNETKIT_PORTABLE int32 Cols() const { return patterns.cols; }
  NNETKIT_PORTABLE void operator()(int32 f, int32 j) const {
    const int32 frame = frames.Empty() ? f : frames[f];
    for (int32 k = 0; k < patterns.rows; ++k) {
      const int32 row = patterns(k, j);
      out(k, int64{f} * patterns.cols + j) =
          row == kNoRow || frame == kNoRow ? kNoRow : row + frame * step;
    }
  }
};

struct Transpose {
  CuConstView in;
  CuView out;

  NNETKIT_PORTABLE int32 Rows() const { return out.rows; }
  NNETKIT_PORTABLE int32 Cols() const { return out.cols; }
  NNETKIT_PORTABLE void operator()(int32 r, int32 c) const { out(r, c) = in(c, r); }
};

}  // namespace nnetkit::cu
