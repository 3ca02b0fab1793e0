#pragma once

// What a layer's function works with. Such a function reads its options, wires components together,
// and returns what later layers get when they name it:
//
//   Signal Squash(Layer &layer) {
//     const Signal x = layer.Input();
//     const Signal y = layer.Apply(".affine", Affine(x.dim, layer.Size("dim"), ""), x);
//     return layer.Apply(".tanh", SameDim("Tanh", y.dim), y);
//   }
//
// Names such as ".affine" are suffixes of the layer's name. The suffixes, the order of the
// components, the order of the nodes and the defaults are those of Kaldi's models, since recipes
// refer to them.

#include <fmt/format.h>

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "matrix/error.h"
#include "nnet/config-line.h"
#include "nnet/xconfig/xconfig.h"

namespace nnetkit::xconfig {

/// A descriptor, and its width. An output layer's descriptor is empty, since no layer may read an
/// output.
struct Signal {
  std::string text;
  int64 dim = 0;
};

Signal Append(const std::vector<Signal> &signals);
Signal Sum(const Signal &a, const Signal &b);
Signal Scale(double scale, const Signal &signal);
Signal Offset(const Signal &signal, int32 frames);
Signal IfDefined(const Signal &signal);

/// A component that has no name yet.
struct Part {
  std::string_view type;  ///< Without "Component".
  std::string options;    ///< As " key=value key=value". Of a repeated key, the first counts.
  int64 output_dim = 0;
};

/// One option, to be joined to others with +.
template <class T>
std::string Option(std::string_view key, const T &value) {
  return fmt::format(" {}={}", key, value);
}

/// A component that takes dim=.
Part SameDim(std::string_view type, int64 dim, const std::string &options = "");
/// One that takes input-dim= and output-dim=.
Part Mapping(std::string_view type, int64 from, int64 to, const std::string &options = "");
Part Affine(int64 from, int64 to, const std::string &options);

/// What the lines so far have defined.
struct Scope {
  /// Spells an xconfig's descriptor as a config's. Besides nodes, it may hold a layer's name, [-n]
  /// for the n-th layer back, name@t for an offset, and a bare t for an offset of the last layer.
  Signal Resolve(std::string_view descriptor) const;

  bool ref = false;
  std::vector<std::string> order;  ///< The layers' names.
  std::unordered_map<std::string, Signal> layers;
  std::unordered_map<std::string, int64> node_dims;
  std::unordered_map<std::string, int64> component_dims;
  std::vector<ExpandedLine> lines;
};

/// One line of an xconfig, while it is expanded.
class Layer {
 public:
  Layer(std::string name, std::string origin, ConfigLine &line, Scope &scope)
      : name_(std::move(name)), origin_(std::move(origin)), line_(line), scope_(scope) {}

  const std::string &Name() const { return name_; }
  /// The words of the type: relu, renorm and layer for "relu-renorm-layer".
  std::vector<std::string_view> TypeWords() const;
  bool TypeHas(std::string_view word) const;
  bool IsRef() const { return scope_.ref; }
  /// The same line, for parts that are named after something else.
  Layer Renamed(std::string name) const { return {std::move(name), origin_, line_, scope_}; }

  // Options. One that no function asks for is an error.

  /// input=, or else the layer before.
  Signal Input();
  template <class T>
  T Get(std::string_view key, T usual) {
    return line_.Get<T>(key).value_or(std::move(usual));
  }
  template <class T>
  T Require(std::string_view key) {
    return line_.Require<T>(key);
  }
  /// A positive number, or `usual` if it is absent or -1.
  int64 Size(std::string_view key, int64 usual);
  int64 Size(std::string_view key);
  /// One of `words`, by default the first.
  std::string Choice(std::string_view key, const std::vector<std::string> &words);
  /// Options that go on to a component, which checks them. Each is "key" or "key=default".
  std::string Pass(std::initializer_list<std::string_view> keys);
  /// An option whose value is itself a list of a component's options.
  std::string PassList(std::string_view key, const std::string &usual = "");
  /// Kaldi's options that do not change the network.
  void Ignore(std::initializer_list<std::string_view> keys) { Pass(keys); }

  // Config lines.

  void Define(std::string_view component, const Part &part);
  Signal Use(std::string_view node, std::string_view component, const Signal &input);
  /// Defines a component, and uses it in a node of the same name.
  Signal Apply(std::string_view name, const Part &part, const Signal &input);
  /// A FixedAffine whose values are in `file`, or are `matrix` if that is not empty.
  Signal ApplyMatrix(const std::string &file, Matrix matrix, int64 dim, const Signal &input);
  Signal Columns(std::string_view node, const Signal &source, int64 first, int64 count);
  Signal InputNode(int64 dim);
  Signal OutputNode(const Signal &input, std::string_view objective);
  /// One of this layer's nodes, which a recurrence may name before it is made.
  Signal Own(std::string_view node, int64 dim) const { return {name_ + std::string(node), dim}; }

 private:
  void Emit(std::string text) { scope_.lines.push_back({origin_, std::move(text)}); }
  Signal AddNode(std::string_view kind, std::string_view node, int64 dim, const std::string &rest);

  std::string name_;
  std::string origin_;
  ConfigLine &line_;
  Scope &scope_;
};

/// `whole / part`, which must leave no remainder. `key` is the option that gave `part`.
int64 DivideInput(int64 whole, int64 part, std::string_view key);

struct LayerType {
  std::string_view name;
  Signal (*expand)(Layer &);
};

// Each list of layer types is defined in the file of its name.
std::span<const LayerType> BasicLayers();
std::span<const LayerType> CompoundLayers();
std::span<const LayerType> FeatureLayers();
std::span<const LayerType> OperatorLayers();
std::span<const LayerType> RecurrentLayers();

/// For a type that strings operations together, such as "conv-relu-dropout-layer"; otherwise null.
decltype(LayerType::expand) FindCompound(std::string_view type);

}  // namespace nnetkit::xconfig
