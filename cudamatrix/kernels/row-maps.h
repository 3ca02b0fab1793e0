#pragma once

// Portable kernels that lay out row maps, and the weights of a convolution.

#include "cudamatrix/cu-view.h"

namespace nnetkit::cu {

/// Repeats the row map of one frame for many, whose rows lie `stride` apart. Each row of `patterns`
/// yields a row of `out`:  out(k, f * patterns.cols + j) = patterns(k, j) + frames[f] * stride, or
/// kNoRow if either is. Without `frames`, they are 0, 1, 2 and so on.
struct RepeatRowMaps {
  View<const int32, DeviceMemory> patterns;
  int32 stride = 0;
  View<int32, DeviceMemory> out;
  CuSpan<const int32> frames;

  NNETKIT_PORTABLE int32 Rows() const { return out.cols / patterns.cols; }
  NNETKIT_PORTABLE int32 Cols() const { return patterns.cols; }
  NNETKIT_PORTABLE void operator()(int32 f, int32 j) const {
    const int32 frame = frames.Empty() ? f : frames[f];
    for (int32 k = 0; k < patterns.rows; ++k) {
      const int32 row = patterns(k, j);
      out(k, int64{f} * patterns.cols + j) =
          row == kNoRow || frame == kNoRow ? kNoRow : row + frame * stride;
    }
  }
};

/// From place `begin` on: first, second, first + stride, second + stride, first + 2 stride, and so
/// on.
struct IndexRun {
  int32 begin = 0;
  int32 first = 0;
  int32 second = 0;
  int32 stride = 0;
};

/// Writes out runs, which are in order. The first begins at 0, and each ends where the next begins.
struct ExpandRuns {
  CuSpan<const IndexRun> runs;
  CuSpan<int32> out;

  NNETKIT_PORTABLE int32 Rows() const { return 1; }
  NNETKIT_PORTABLE int32 Cols() const { return static_cast<int32>(out.size); }
  NNETKIT_PORTABLE void operator()(int32 /*row*/, int32 i) const {
    int64 low = 0;
    for (int64 high = runs.size; high - low > 1;) {
      const int64 middle = (low + high) / 2;
      (runs[middle].begin <= i ? low : high) = middle;
    }
    const IndexRun run = runs[low];
    const int32 k = i - run.begin;
    out[i] = static_cast<int32>((k % 2 == 0 ? run.first : run.second) + int64{k / 2} * run.stride);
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
