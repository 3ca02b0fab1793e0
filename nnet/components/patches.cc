// Gathers the patches of a convolution or pooling, and scatters their derivatives.

#include "nnet/components/patches.h"

namespace nnetkit {

cu::AxisIndices Patches::Axis(CuConstView frames) const {
  return {cells_.View().AsRows(frames.rows), frames.cols / depth_, depth_};
}

CuMatrix Patches::Extract(CuConstView in) const {
  CuMatrix patches(in.rows, FrameSize(), Init::kUndefined);
  cu::Run(cu::GatherAxis{Axis(in), in, patches});
  return patches;
}

void Patches::Scatter(CuConstView patch_deriv, CuView in_deriv) const {
  cu::Run(cu::ScatterAxis{Axis(in_deriv), patch_deriv, in_deriv});
}

void Patches::Convolve(const LinearMap &map, CuConstView in, CuView out) const {
  InRuns(in.rows, [&](int32 first, int32 count) {
    const CuMatrix patches = Extract(in.RowRange(first, count));
    WriteReshaped(out.RowRange(first, count), map.weights.rows, [&](CuView rows) {
      ApplyLinearMap(map, patches.View().Reshaped(PatchSize()), rows);
    });
  });
}

void Patches::BackpropInput(CuConstView weights, CuConstView out_deriv, CuView in_deriv) const {
  InRuns(out_deriv.rows, [&](int32 first, int32 count) {
    const ReshapedInput deriv(out_deriv.RowRange(first, count), weights.rows);
    CuMatrix patch_deriv(count, FrameSize(), Init::kUndefined);
    cu::Run(cu::MatMul{
        .a = deriv.View(), .b = weights, .out = patch_deriv.View().Reshaped(PatchSize())});
    Scatter(patch_deriv, in_deriv.RowRange(first, count));
  });
}

void Patches::BackpropParameters(const BackpropArgs &args) const {
  if (args.gradient.empty()) return;
  const CuView weight_gradient = args.gradient[0].value;
  InRuns(args.in_value.rows, [&](int32 first, int32 count) {
    const ReshapedInput deriv(args.out_deriv.RowRange(first, count), weight_gradient.rows);
    const CuMatrix patches = Extract(args.in_value.RowRange(first, count));
    cu::Run(cu::MatMul{.a = deriv.View(),
                       .transpose_a = true,
                       .b = patches.View().Reshaped(PatchSize()),
                       .beta = 1,
                       .out = weight_gradient});
  });
  AddChannelSums({weight_gradient.rows}, args.out_deriv, args.gradient[1]);
}

}  // namespace nnetkit
