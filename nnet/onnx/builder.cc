// Fills in ONNX's protobuf messages.

#include "nnet/onnx/builder.h"

#include <onnx/onnx_pb.h>

#include <unordered_map>

#include "matrix/error.h"

namespace nnetkit::exporter {
namespace {

constexpr int64 kOpset = 17;
/// The oldest format that has this opset, for the sake of old runtimes.
constexpr int64 kIrVersion = 8;
/// Protobuf's limit.
constexpr double kMaxFileBytes = INT32_MAX;
constexpr size_t kMaxSharedConstantBytes = 256;

template <class T>
std::string_view BytesOf(std::span<const T> values) {
  return {reinterpret_cast<const char *>(values.data()), values.size_bytes()};
}

void Declare(const std::string &name, const std::vector<Extent> &shape,
             onnx::ValueInfoProto &info) {
  info.set_name(name);
  onnx::TypeProto::Tensor &type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::TensorProto::FLOAT);
  for (const Extent &extent : shape) {
    onnx::TensorShapeProto::Dimension &dim = *type.mutable_shape()->add_dim();
    if (const auto *size = std::get_if<int64>(&extent)) {
      dim.set_dim_value(*size);
    } else {
      dim.set_dim_param(std::get<std::string>(extent));
    }
  }
}

void Set(const Attribute &attribute, onnx::AttributeProto &proto) {
  proto.set_name(std::string(attribute.name));
  if (const auto *number = std::get_if<int64>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*number);
  } else {
    proto.set_type(onnx::AttributeProto::INTS);
    for (const int64 element : std::get<Ints>(attribute.value)) proto.add_ints(element);
  }
}

}  // namespace

struct Builder::State {
  onnx::GraphProto &Graph() { return *model.mutable_graph(); }

  onnx::ModelProto model;
  std::string scope;
  int64 names = 0;
  double constant_bytes = 0;
  /// The operators so far, keyed by their encoding without a name, so that repeats are shared.
  std::unordered_map<std::string, Tensor> operators;
  std::unordered_map<std::string, Tensor> constants;
};

Builder::Builder() : state_(std::make_unique<State>()) {
  state_->model.set_ir_version(kIrVersion);
  state_->model.set_producer_name("nnetkit");
  state_->model.add_opset_import()->set_version(kOpset);
  state_->Graph().set_name("nnet");
}

Builder::~Builder() = default;

void Builder::SetScope(std::string_view scope) { state_->scope = scope; }

std::string Builder::NewName(std::string_view what) {
  return fmt::format("{}/{}_{}", state_->scope, what, ++state_->names);
}

Tensor Builder::Input(const std::string &name, const std::vector<Extent> &shape) {
  Declare(name, shape, *state_->Graph().add_input());
  return {name};
}

void Builder::Output(const Tensor &value, const std::string &name,
                     const std::vector<Extent> &shape) {
  onnx::NodeProto &node = *state_->Graph().add_node();
  node.set_name(NewName("Identity"));
  node.set_op_type("Identity");
  node.add_input(value.name);
  node.add_output(name);
  Declare(name, shape, *state_->Graph().add_output());
}

Tensor Builder::Op(std::string_view type, const std::vector<Tensor> &inputs,
                   const std::vector<Attribute> &attributes) {
  onnx::NodeProto node;
  node.set_op_type(std::string(type));
  for (const Tensor &input : inputs) node.add_input(input.name);
  for (const Attribute &attribute : attributes) Set(attribute, *node.add_attribute());
  Tensor &result = state_->operators[node.SerializeAsString()];
  if (result.name.empty()) {
    result.name = NewName(type);
    node.set_name(result.name);
    node.add_output(result.name);
    *state_->Graph().add_node() = std::move(node);
  }
  return result;
}

void Builder::CheckRoom(double count) const {
  if (state_->constant_bytes + count * sizeof(BaseFloat) > kMaxFileBytes) {
    Fail("the weights exceed the 2 GiB that an ONNX file can hold");
  }
}

Tensor Builder::Constant(int32 type, std::string_view bytes, const Ints &shape) {
  CheckRoom(static_cast<double>(bytes.size()) / sizeof(BaseFloat));
  onnx::TensorProto constant;
  constant.set_data_type(type);
  for (const int64 size : shape) constant.add_dims(size);
  constant.set_raw_data(std::string(bytes));
  Tensor unshared;
  Tensor &result = bytes.size() > kMaxSharedConstantBytes
                       ? unshared
                       : state_->constants[constant.SerializeAsString()];
  if (result.name.empty()) {
    result.name = NewName("constant");
    constant.set_name(result.name);
    state_->constant_bytes += static_cast<double>(bytes.size());
    *state_->Graph().add_initializer() = std::move(constant);
  }
  return result;
}

Tensor Builder::Floats(ConstVectorView values, const Ints &shape) {
  return Constant(onnx::TensorProto::FLOAT, BytesOf(values), shape);
}

Tensor Builder::Integers(const Ints &values, const Ints &shape) {
  return Constant(onnx::TensorProto::INT64, BytesOf<int64>(values), shape);
}

Tensor Builder::ToFloat(const Tensor &x) {
  return Op("Cast", {x}, {{"to", int64{onnx::TensorProto::FLOAT}}});
}

Tensor Builder::ToInteger(const Tensor &x) {
  return Op("Cast", {x}, {{"to", int64{onnx::TensorProto::INT64}}});
}

Tensor Builder::Size(const Tensor &x, int64 axis) {
  return Gather(Op("Shape", {x}), 0, Integer(axis));
}

Tensor Builder::Slice(const Tensor &x, int64 axis, int64 begin, int64 end, int64 stride) {
  if (begin == 0 && end == kToEnd && stride == 1) return x;
  return Op("Slice", {x, Integers({begin}), Integers({end}), Integers({axis}), Integers({stride})});
}

Tensor Builder::Gather(const Tensor &x, int64 axis, const Tensor &indices) {
  return Op("Gather", {x, indices}, {{"axis", axis}});
}

Tensor Builder::Concat(const std::vector<Tensor> &parts, int64 axis) {
  return parts.size() == 1 ? parts[0] : Op("Concat", parts, {{"axis", axis}});
}

Tensor Builder::Reduce(std::string_view kind, const Tensor &x, const Ints &axes) {
  // In this opset, only ReduceSum has its axes as an input.
  if (kind == "Sum") return Op("ReduceSum", {x, Integers(axes)});
  return Op(fmt::format("Reduce{}", kind), {x}, {{"axes", axes}});
}

Tensor Builder::Scaled(const Tensor &x, BaseFloat scale) {
  return scale == 1 ? x : Op("Mul", {x, Float(scale)});
}

Tensor Builder::ShapeRows(const Tensor &x, Ints shape) {
  shape.insert(shape.begin(), {0, 0});  // A 0 keeps the size.
  return Op("Reshape", {x, Integers(shape)});
}

Tensor Builder::Checked(const Tensor &rows, const Tensor &holds, std::string_view fault) {
  const Tensor failed = Op("ReduceMax", {ToFloat(Op("Not", {holds}))}, {{"keepdims", 0}});
  const Tensor index = ToInteger(failed);
  const Tensor shapes = Integers({0, 0, 0}, {1, 3});
  const std::string scope = state_->scope;
  SetScope(fmt::format("{}/{}", scope, fault));
  const Tensor same_shape = Gather(shapes, 0, index);
  SetScope(scope);
  return Op("Reshape", {rows, same_shape});
}

std::string Builder::Serialize() const {
  std::string bytes;
  if (!state_->model.SerializeToString(&bytes)) Fail("the graph is too large for an ONNX file");
  return bytes;
}

}  // namespace nnetkit::exporter
