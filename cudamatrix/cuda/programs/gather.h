#pragma once

// The kernels of cudamatrix/kernels/gather.h.

#include <cstring>

#include "cudamatrix/cuda/programs/elementwise.h"

namespace nnetkit::cuda {

NNETKIT_PORTABLE inline void Apply(const cu::CopyRows &k, At at) {
  at.Blend(k.alpha * at.Load(k.in), k.beta, k.out);
}

/// The grid has a row for each of the kernel's sparse lines.
NNETKIT_PORTABLE inline void Apply(const cu::MixRows &k, At at) {
  Quad sum{};
  for (int32 j = k.lines.starts[at.row]; j < k.lines.starts[at.row + 1]; ++j) {
    sum = sum + k.lines.Weight(j) * at.InRow(k.lines.sources[j]).Load(k.in);
  }
  at.InRow(k.targets.Empty() ? at.row : k.targets[at.row]).Blend(k.alpha * sum, k.beta, k.out);
}

NNETKIT_PORTABLE inline void Apply(const cu::GatherQuantizedRows &k, At at) {
  const uint8 *bytes = k.table.Row(k.rows[at.row]);
  float scale_and_minimum[2];
  memcpy(scale_and_minimum, bytes + k.out.cols, sizeof scale_and_minimum);
  const Quad codes = at.Collect([&](int32 col) { return static_cast<float>(bytes[col]); });
  at.Store(scale_and_minimum[0] * codes + Quad::Of(scale_and_minimum[1]), k.out);
}

struct MixColumnsCell {
  cu::MixColumns k;

  NNETKIT_PORTABLE void operator()(int32 row, int32 col) const {
    float sum = 0;
    for (int32 j = k.lines.starts[col]; j < k.lines.starts[col + 1]; ++j)
      sum += k.lines.Weight(j) * k.in(row, k.lines.sources[j]);
    k.out(row, col) = sum;
  }
};

struct GatherAxisCell {
  cu::GatherAxis k;

  NNETKIT_PORTABLE void operator()(int32 row, int32 col) const {
    const cu::AxisIndices &axis = k.axis;
    const int32 slice = col / axis.inner;
    const int32 index = axis.indices(row, slice % axis.indices.cols);
    const int32 outer = slice / axis.indices.cols;
    k.out(row, col) =
        index < 0 ? 0 : k.in(row, (outer * axis.size + index) * axis.inner + col % axis.inner);
  }
};

/// A cell is one (outer, inner) place, whose thread walks the axis: so sums need no atomics.
struct ScatterAxisCell {
  cu::ScatterAxis k;

  NNETKIT_PORTABLE void operator()(int32 row, int32 place) const {
    const cu::AxisIndices &axis = k.axis;
    const int32 outer = place / axis.inner;
    const int32 inner = place % axis.inner;
    for (int32 i = 0; i < axis.indices.cols; ++i) {
      const int32 index = axis.indices(row, i);
      if (index < 0) continue;
      k.in_deriv(row, (outer * axis.size + index) * axis.inner + inner) +=
          k.out_deriv(row, (outer * axis.indices.cols + i) * axis.inner + inner);
    }
  }
};

template <class Device>
void Run(Device &device, const cu::CopyRows &k) {
  MapQuads(device, k.out, k);
}

template <class Device>
void Run(Device &device, const cu::GatherQuantizedRows &k) {
  MapQuads(device, k.out, k);
}

template <class Device>
void Run(Device &device, const cu::MixRows &k) {
  MapQuads(device, {.rows = k.lines.NumLines(), .cols = k.out.cols}, k);
}

template <class Device>
void Run(Device &device, const cu::MixColumns &k) {
  MapCells(device, k.out.rows, k.out.cols, MixColumnsCell{k});
}

template <class Device>
void Run(Device &device, const cu::GatherAxis &k) {
  MapCells(device, k.out.rows, k.out.cols, GatherAxisCell{k});
}

template <class Device>
void Run(Device &device, const cu::ScatterAxis &k) {
  Run(device, cu::Fill{.out = k.in_deriv});
  MapCells(device, k.in_deriv.rows, k.in_deriv.cols / k.axis.size, ScatterAxisCell{k});
}

}  // namespace nnetkit::cuda
