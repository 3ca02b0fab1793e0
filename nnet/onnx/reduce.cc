// Exports ReduceComponent and pooled statistics.

#include <algorithm>

#include "matrix/text.h"
#include "nnet/onnx/layers.h"

namespace nnetkit::exporter {
namespace {

/// The variance, taken about the mean so that it stays accurate when the mean is large.
Tensor Variance(Builder &b, const Tensor &x, const Ints &axes) {
  const Tensor deviation = b.Op("Sub", {x, b.Reduce("Mean", x, axes)});
  return b.Reduce("Mean", b.Op("Mul", {deviation, deviation}), axes);
}

/// ONNX leaves open what ReduceMax and ReduceMin make of a NaN, so any NaNs are added on.
Tensor Extreme(Builder &b, std::string_view kind, const Tensor &x, const Ints &axes) {
  const Tensor nans = b.Op("Where", {b.Op("IsNaN", {x}), x, b.Float(0)});
  return b.Op("Add", {b.Reduce(kind, x, axes), b.Reduce("Sum", nans, axes)});
}

/// ReduceLogSumExp is allowed to overflow.
Tensor LogSumExp(Builder &b, const Tensor &x, const Ints &axes) {
  const Tensor largest = b.Reduce("Max", x, axes);
  const Tensor shift = b.Op("Where", {b.Op("IsInf", {largest}), b.Float(0), largest});
  const Tensor sum = b.Reduce("Sum", b.Op("Exp", {b.Op("Sub", {x, shift})}), axes);
  return b.Op("Add", {b.Op("Log", {sum}), shift});
}

Tensor WeightedSum(Builder &b, const Tensor &in, bool softmax) {
  Tensor weights = b.Slice(in, kColumnAxis, -1, kToEnd);
  if (softmax) weights = b.Op("Softmax", {weights}, {{"axis", kTimeAxis}});
  return b.Reduce("Sum", b.Op("Mul", {b.Slice(in, kColumnAxis, 0, -1), weights}), {kTimeAxis});
}

Tensor ReduceAxes(Builder &b, std::string op, const Tensor &x, const Ints &axes) {
  if (op == "stddev") return b.Op("Sqrt", {Variance(b, x, axes)});
  if (op == "logsumexp") return LogSumExp(b, x, axes);
  op[0] += 'A' - 'a';  // The others have ONNX's names.
  return op == "Max" || op == "Min" ? Extreme(b, op, x, axes) : b.Reduce(op, x, axes);
}

}  // namespace

Tensor ExportReduce(Builder &b, const Component &component, const Tensor &in) {
  const auto op = Option<std::string>(component, "op");
  if (op.ends_with("weighted-sum")) return WeightedSum(b, in, op.starts_with("softmax"));
  const Ints shape = ListOption(component, "shape");
  const auto words = Option<std::string>(component, "axes");
  Ints axes;
  for (const std::string_view word : Split(words, ",")) {
    axes.push_back(word == "time" ? kTimeAxis : TensorAxis(Parse<int32>(word), shape));
  }
  std::sort(axes.begin(), axes.end());
  return b.ShapeRows(ReduceAxes(b, op, b.ShapeRows(in, shape), axes), {component.OutputDim()});
}

Tensor ExportMoments(Builder &b, const Component &component, const Tensor &in) {
  std::vector<Tensor> parts;
  if (const auto log_counts = Option<int32>(component, "num-log-count-features"); log_counts > 0) {
    const Tensor ones =
        b.Op("Expand", {b.Float(1), b.Op("Shape", {b.Slice(in, kColumnAxis, 0, 1)})});
    const Tensor log_count = b.Op("Log", {b.Reduce("Sum", ones, {kTimeAxis})});
    parts.push_back(b.Op("Expand", {log_count, b.Integers({log_counts})}));
  }
  parts.push_back(b.Reduce("Mean", in, {kTimeAxis}));
  if (!component.GetSetting("output-stddevs")) return b.Concat(parts, kColumnAxis);
  if (Option<bool>(component, "output-stddevs")) {
    const Tensor floor = b.Float(Option<float>(component, "variance-floor"));
    parts.push_back(b.Op("Sqrt", {b.Op("Max", {Variance(b, in, {kTimeAxis}), floor})}));
  } else {
    parts.push_back(b.Reduce("Mean", b.Op("Mul", {in, in}), {kTimeAxis}));
  }
  return b.Concat(parts, kColumnAxis);
}

}  // namespace nnetkit::exporter
