#pragma once

// Convolution and pooling by way of a matrix with one row for each position of each frame.

#include <algorithm>

#include "nnet/components/affine.h"

namespace nnetkit {

/// Calls work(first, count) on runs of `frames` frames, each of which costs `cost` out of `budget`.
template <class Work>
void ForEachRun(int32 frames, int64 cost, int64 budget, Work work) {
  const auto most = static_cast<int32>(std::max<int64>(budget / cost, 1));
  for (int32 first = 0, count = 0; first < frames; first += count) {
    count = std::min(most, frames - first);
    work(first, count);
  }
}

/// Which parts of a frame make up the patch of each position.
class Patches {
 public:
  /// A frame is cells of `depth` columns. `cells` lists those of each position in turn, with -1
  /// for zeros.
  Patches(std::span<const int32> cells, int32 positions, int32 depth)
      : cells_(cells), positions_(positions), depth_(depth) {}

  CuMatrix Extract(CuConstView in) const;
  /// Sets all of in_deriv.
  void Scatter(CuConstView patch_deriv, CuView in_deriv) const;

  /// Applies `map` to each patch. An output row is position-major.
  void Convolve(const LinearMap &map, CuConstView in, CuView out) const;
  void BackpropInput(CuConstView weights, CuConstView out_deriv, CuView in_deriv) const;
  /// Adds to the gradients of the weights and the bias, if they are wanted.
  void BackpropParameters(const BackpropArgs &args) const;

 private:
  int32 FrameSize() const { return static_cast<int32>(cells_.Size()) * depth_; }
  int32 PatchSize() const { return FrameSize() / positions_; }
  cu::AxisIndices Axis(CuConstView frames) const;

  /// Calls `work` on few enough frames at a time that their patches stay in the cache.
  template <class Work>
  void InRuns(int32 frames, Work work) const {
    ForEachRun(frames, FrameSize(), 1 << 19, work);
  }

  CuArray<int32> cells_;
  int32 positions_;
  int32 depth_;
};

}  // namespace nnetkit
