#pragma once

// Writes an ONNX graph of opset 17, one operator at a time. No other file includes protobuf.

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "matrix/matrix.h"

namespace nnetkit::exporter {

/// A value of the graph, by name.
struct Tensor {
  std::string name;
};

using Ints = std::vector<int64>;

struct Attribute {
  std::string_view name;
  std::variant<int64, Ints> value;
};

/// The size of an axis of an input or output: a number, or a name if it is dynamic.
using Extent = std::variant<int64, std::string>;

/// The end of a Slice that runs to the end of its axis.
inline constexpr int64 kToEnd = INT64_MAX;

/// Asking twice for the same operator or small constant gives the same tensor.
class Builder {
 public:
  Builder();
  ~Builder();

  /// What the names of further operators start with.
  void SetScope(std::string_view scope);

  Tensor Input(const std::string &name, const std::vector<Extent> &shape);
  void Output(const Tensor &value, const std::string &name, const std::vector<Extent> &shape);
  Tensor Op(std::string_view type, const std::vector<Tensor> &inputs,
            const std::vector<Attribute> &attributes = {});

  /// Throws unless the file has room for this many more floats.
  void CheckRoom(double count) const;
  Tensor Floats(ConstVectorView values, const Ints &shape);
  Tensor Integers(const Ints &values, const Ints &shape);
  Tensor Floats(ConstVectorView values) { return Floats(values, {std::ssize(values)}); }
  Tensor Integers(const Ints &values) { return Integers(values, {std::ssize(values)}); }
  Tensor Float(BaseFloat value) { return Floats({&value, 1}, {}); }
  Tensor Integer(int64 value) { return Integers({value}, {}); }

  Tensor ToFloat(const Tensor &x);
  Tensor ToInteger(const Tensor &x);
  /// The size of an axis of `x`, as a scalar.
  Tensor Size(const Tensor &x, int64 axis);
  Tensor Slice(const Tensor &x, int64 axis, int64 begin, int64 end, int64 stride = 1);
  Tensor Gather(const Tensor &x, int64 axis, const Tensor &indices);
  Tensor Concat(const std::vector<Tensor> &parts, int64 axis);
  /// `kind` is "Sum", "Max" or the like. The axes stay, with size 1.
  Tensor Reduce(std::string_view kind, const Tensor &x, const Ints &axes);
  Tensor Scaled(const Tensor &x, BaseFloat scale);

  /// Gives each row of a [batch, time, ...] tensor this shape.
  Tensor ShapeRows(const Tensor &x, Ints shape);

  /// `rows` as it is, but the run fails unless all of `holds` is true. ONNX has no assertion, so
  /// this is a Gather, named after `fault`, whose index is then out of range.
  Tensor Checked(const Tensor &rows, const Tensor &holds, std::string_view fault);

  /// The bytes of the .onnx file.
  std::string Serialize() const;

 private:
  struct State;

  Tensor Constant(int32 type, std::string_view bytes, const Ints &shape);
  std::string NewName(std::string_view what);

  std::unique_ptr<State> state_;
};

}  // namespace nnetkit::exporter
