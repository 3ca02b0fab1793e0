// Exports each mode of GatherComponent.

#include <cfloat>
#include <numeric>

#include "nnet/onnx/layers.h"

namespace nnetkit::exporter {
namespace {

Tensor IsWholeWithin(Builder &b, const Tensor &x, BaseFloat least, BaseFloat most) {
  return b.Op("Equal", {x, b.Op("Clip", {b.Op("Floor", {x}), b.Float(least), b.Float(most)})});
}

/// Columns that hold indices into `size` things, as integers.
Tensor Indices(Builder &b, const Tensor &columns, int64 size) {
  const Tensor is_index =
      IsWholeWithin(b, columns, static_cast<BaseFloat>(-size), static_cast<BaseFloat>(size - 1));
  return b.ToInteger(b.Checked(columns, is_index, "bad_index"));
}

Tensor GatherStatic(Builder &b, const Component &component, const Tensor &in) {
  const Ints shape = ListOption(component, "shape");
  return b.Gather(b.ShapeRows(in, shape), TensorAxis(Option<int32>(component, "axis"), shape),
                  b.Integers(ListOption(component, "indices")));
}

Tensor GatherBatch(Builder &b, const Component &component, const Tensor &in) {
  const Ints shape = ListOption(component, "shape");
  const int64 axis = TensorAxis(Option<int32>(component, "axis"), shape);
  const int64 count = Option<int32>(component, "num-indices");
  const Tensor data = b.ShapeRows(b.Slice(in, kColumnAxis, 0, -count), shape);
  const Tensor indices =
      Indices(b, b.Slice(in, kColumnAxis, -count, kToEnd), shape[axis - kColumnAxis]);
  // GatherElements takes an index for each element of its result.
  Ints along_axis(shape.size(), 1);
  Ints result = shape;
  along_axis[axis - kColumnAxis] = result[axis - kColumnAxis] = count;
  const Tensor all = b.Op("Expand", {b.ShapeRows(indices, along_axis), b.Integers(result)});
  return b.Op("GatherElements", {data, all}, {{"axis", axis}});
}

Tensor GatherRanges(Builder &b, const Component &component, const Tensor &in) {
  const auto dim = Option<int32>(component, "dim");
  // For each output column: where its range's start is, how long the range is, and its place in it.
  b.CheckRoom(4.0 * component.OutputDim());
  Ints start_columns;
  Vector wanted;
  Vector places;
  int64 column = dim;
  for (const int64 length : ListOption(component, "lengths")) {
    start_columns.insert(start_columns.end(), length, column);
    wanted.insert(wanted.end(), length, static_cast<BaseFloat>(length));
    for (int64 place = 0; place < length; ++place) places.push_back(static_cast<BaseFloat>(place));
    column += 2;
  }
  const Tensor columns = b.Integers(start_columns);
  const Tensor starts = b.Gather(in, kColumnAxis, columns);
  const Tensor lengths = b.Gather(in, kColumnAxis, b.Op("Add", {columns, b.Integer(1)}));
  const Tensor used = b.Op("Equal", {lengths, b.Floats(wanted)});
  const Tensor length_fits = Option<std::string>(component, "mismatch") == "zero"
                                 ? IsWholeWithin(b, lengths, -FLT_MAX, FLT_MAX)
                                 : b.Op("Or", {used, b.Op("Equal", {lengths, b.Float(0)})});
  Tensor indices = b.Op("Where", {used, b.Op("Add", {starts, b.Floats(places)}), b.Float(0)});
  const Tensor in_data = IsWholeWithin(b, indices, 0, static_cast<BaseFloat>(dim - 1));
  indices = b.ToInteger(b.Checked(indices, b.Op("And", {length_fits, in_data}), "bad_range"));
  const Tensor values = b.Op("GatherElements", {in, indices}, {{"axis", kColumnAxis}});
  return b.Op("Where", {used, values, b.Float(0)});
}

Tensor GatherTable(Builder &b, const Component &component, const Tensor &in) {
  const auto rows = Option<int32>(component, "num-rows");
  const auto dim = Option<int32>(component, "dim");
  b.CheckRoom(static_cast<double>(rows) * dim);
  // Looking up every row in turn gives the table as floats, whether or not it is quantized.
  Matrix every_row(DivideUp(rows, component.InputDim()), component.InputDim());
  std::iota(every_row.View().data, every_row.View().data + rows, 0.0f);
  const Matrix table = Evaluate(component, every_row);
  const ConstVectorView values(table.View().data, int64{rows} * dim);
  return b.Gather(b.Floats(values, {rows, dim}), 0, Indices(b, in, rows));
}

}  // namespace

Tensor ExportGather(Builder &b, const Component &component, const Tensor &in) {
  const auto mode = Option<std::string>(component, "mode");
  if (mode == "time") return b.Gather(in, kTimeAxis, b.Integers(ListOption(component, "indices")));
  if (mode == "ranges") return GatherRanges(b, component, in);
  const auto gather = mode == "static" ? GatherStatic : mode == "batch" ? GatherBatch : GatherTable;
  return b.ShapeRows(gather(b, component, in), {component.OutputDim()});
}

}  // namespace nnetkit::exporter
