#pragma once

// Components as ONNX operators. Inputs and results are [batch, time, dim].

#include "nnet/component.h"
#include "nnet/onnx/builder.h"

namespace nnetkit::exporter {

inline constexpr int64 kBatchAxis = 0;
inline constexpr int64 kTimeAxis = 1;
inline constexpr int64 kColumnAxis = 2;

/// An option that the component's type always has.
template <class T>
T Option(const Component &component, std::string_view name) {
  return std::get<T>(component.GetSetting(name).value());
}

inline Ints ListOption(const Component &component, std::string_view name) {
  const auto list = Option<std::vector<int32>>(component, name);
  return {list.begin(), list.end()};
}

/// The axis of a [batch, time, shape...] tensor that an option means by `axis` of its shape.
inline int64 TensorAxis(int64 axis, const Ints &shape) {
  return kColumnAxis + (axis < 0 ? axis + std::ssize(shape) : axis);
}

/// What the component computes from `in`, which holds its taps side by side, or for a stage or a
/// window all of its frames. Refuses a type that has no ONNX form.
Tensor ExportLayer(Builder &b, const Component &component, const Tensor &in);

Tensor ExportGather(Builder &b, const Component &component, const Tensor &in);
Tensor ExportLengthsPad(Builder &b, const Component &component, const Tensor &in);
Tensor ExportReduce(Builder &b, const Component &component, const Tensor &in);
Tensor ExportMoments(Builder &b, const Component &component, const Tensor &in);

/// A TimeHeightConvolutionComponent. The frames of `in` are `in_stride` apart, from the first that
/// it reads to the last, and those of the result are `out_stride` apart.
Tensor ExportConvolution(Builder &b, const Component &component, const Tensor &in, int32 in_stride,
                         int32 out_stride);

/// Runs the component on `in`: the way to get values that it hides, as a quantized table.
Matrix Evaluate(const Component &component, ConstMatrixView in);

}  // namespace nnetkit::exporter
