// Exports the components that take a few operators each.

#include "nnet/onnx/layers.h"

#include <algorithm>
#include <cmath>

#include "matrix/error.h"

namespace nnetkit::exporter {
namespace {

Tensor ExportLinearMap(Builder &b, const LinearMap &map, const Tensor &in) {
  const HostMirror mirror(map.weights);
  const ConstMatrixView weights = mirror.View();
  Vector transposed(weights.Size());
  for (int64 r = 0; r < weights.rows; ++r) {
    for (int64 c = 0; c < weights.cols; ++c) transposed[c * weights.rows + r] = weights(r, c);
  }
  Tensor product = b.Op("MatMul", {in, b.Floats(transposed, {weights.cols, weights.rows})});
  if (map.bias.Empty()) return product;
  const Matrix bias = ToHost(map.bias.AsRows());
  return b.Op("Add", {product, b.Floats(bias.Row(0))});
}

bool AllAre(const Vector &values, BaseFloat value) {
  return std::count(values.begin(), values.end(), value) == std::ssize(values);
}

/// A large offset cancels most of x * scale, and the digits with it. So the map is then taken about
/// the x that it sends to 0, as (x - centre) * scale + (its value at the centre).
Tensor Centred(Builder &b, const Component &component, ColumnMap &map, const Tensor &x) {
  constexpr BaseFloat kLargeOffset = 32;
  Vector centre(map.offset.size());
  for (size_t c = 0; c < centre.size(); ++c) {
    const BaseFloat root = -map.offset[c] / map.scale[c];
    if (std::abs(map.offset[c]) > kLargeOffset && std::isfinite(root)) centre[c] = root;
  }
  if (AllAre(centre, 0)) return x;
  const Matrix at_centre = Evaluate(component, AsRow(centre));
  map.offset.assign(at_centre.Row(0).begin(), at_centre.Row(0).end());
  return b.Op("Sub", {x, b.Floats(centre)});
}

Tensor ExportColumnMap(Builder &b, const Component &component, ColumnMap map, const Tensor &in) {
  Tensor x = Centred(b, component, map, in);
  if (!AllAre(map.scale, 1)) x = b.Op("Mul", {x, b.Floats(map.scale)});
  if (!AllAre(map.offset, 0)) x = b.Op("Add", {x, b.Floats(map.offset)});
  return x;
}

/// x / s, and perhaps log(s * target), with s = sqrt(max(mean(x^2) / target^2, 2^-66)).
Tensor ExportNormalize(Builder &b, const Component &component, const Tensor &in) {
  constexpr BaseFloat kFloor = 0x1p-66f;
  const auto block = Option<int32>(component, "block-dim");
  const auto target = Option<float>(component, "target-rms");
  const Tensor x = b.ShapeRows(in, {component.InputDim() / block, block});
  const Tensor squares = b.Scaled(b.Reduce("SumSquare", x, {-1}),
                                  1 / (static_cast<BaseFloat>(block) * target * target));
  const Tensor divisor = b.Op("Sqrt", {b.Op("Max", {squares, b.Float(kFloor)})});
  std::vector<Tensor> parts = {b.Op("Div", {x, divisor})};
  if (Option<bool>(component, "add-log-stddev"))
    parts.push_back(b.Op("Log", {b.Scaled(divisor, target)}));
  return b.ShapeRows(b.Concat(parts, -1), {component.OutputDim()});
}

Tensor ExportPermute(Builder &b, const Component &component, const Tensor &in) {
  return b.Gather(in, kColumnAxis, b.Integers(ListOption(component, "column-map")));
}

Tensor ExportPnorm(Builder &b, const Component &component, const Tensor &in) {
  const int64 dim = component.OutputDim();
  return b.ShapeRows(b.Reduce("L2", b.ShapeRows(in, {dim, -1}), {-1}), {dim});
}

Tensor ReduceBlocks(Builder &b, std::string_view kind, int64 dim, const Tensor &in) {
  return b.ShapeRows(b.Reduce(kind, b.ShapeRows(in, {-1, dim}), {kColumnAxis}), {dim});
}

Tensor ExportSumBlock(Builder &b, const Component &component, const Tensor &in) {
  return b.Scaled(ReduceBlocks(b, "Sum", component.OutputDim(), in),
                  Option<float>(component, "scale"));
}

Tensor ExportProduct(Builder &b, const Component &component, const Tensor &in) {
  return ReduceBlocks(b, "Prod", component.OutputDim(), in);
}

constexpr std::pair<std::string_view, std::string_view> kOperators[] = {
    {"LogSoftmaxComponent", "LogSoftmax"},
    {"RectifiedLinearComponent", "Relu"},
    {"SigmoidComponent", "Sigmoid"},
    {"SoftmaxComponent", "Softmax"},
    {"TanhComponent", "Tanh"},
};

constexpr std::pair<std::string_view, decltype(&ExportLayer)> kLayers[] = {
    {"ElementwiseProductComponent", ExportProduct},
    {"GatherComponent", ExportGather},
    {"LengthsPadComponent", ExportLengthsPad},
    {"NormalizeComponent", ExportNormalize},
    {"PermuteComponent", ExportPermute},
    {"PnormComponent", ExportPnorm},
    {"PooledMoments", ExportMoments},
    {"ReduceComponent", ExportReduce},
    {"SumBlockComponent", ExportSumBlock},
};

}  // namespace

Tensor ExportLayer(Builder &b, const Component &component, const Tensor &in) {
  if (const auto map = component.AsLinearMap()) return ExportLinearMap(b, *map, in);
  if (const auto map = component.AsColumnMap()) return ExportColumnMap(b, component, *map, in);
  for (const auto &[type, op] : kOperators) {
    if (type == component.Type()) return b.Op(op, {in});
  }
  for (const auto &[type, layer] : kLayers) {
    if (type == component.Type()) return layer(b, component, in);
  }
  Fail("it is a {}", component.Type());
}

Matrix Evaluate(const Component &component, ConstMatrixView in) {
  const std::vector<Frame> frames(in.rows);
  CuMatrix out(in.rows, component.OutputDim(), Init::kUndefined);
  component.Propagate({.in = CuMatrix(in), .out = out, .rows = {frames}});
  return ToHost(out);
}

}  // namespace nnetkit::exporter
