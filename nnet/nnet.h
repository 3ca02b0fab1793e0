#pragma once

// The network, as a config defines it and a model file stores it.

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "nnet/component.h"
#include "nnet/descriptor.h"

namespace nnetkit {

class Input;

enum class Objective { kLinear, kQuadratic };

/// A vertex of the network, as one config line gives it.
struct Node {
  enum class Kind { kInput, kComponent, kDimRange, kOutput };

  Kind kind = Kind::kInput;
  std::string name;
  std::string component;  ///< Of a component node.
  Descriptor input;       ///< For a dim-range node, just its source. Empty for an input node.
  int32 dim = 0;          ///< Of an input or dim-range node.
  int32 dim_offset = 0;
  Objective objective = Objective::kLinear;
  std::string origin;  ///< The file and line that it came from, for messages.
};

Node ParseNode(ConfigLine &line);

/// The node's config line. `dims` is text that nnet-info adds, such as " dim=40".
std::string ToString(const Node &node, std::string_view dims = "");

/// `file:line: node "name"`, to put before a message.
std::string Describe(const Node &node);

/// The line's `name=`, checked.
std::string RequireName(ConfigLine &line, std::string_view key = "name");

/// A network: named components, and a graph of nodes that use them. Every change is checked, so
/// all names resolve and all dimensions agree.
class Nnet {
 public:
  struct NamedComponent {
    std::string name;
    std::unique_ptr<Component> component;
  };

  Nnet() = default;
  Nnet(std::vector<Node> nodes, std::vector<NamedComponent> components);
  Nnet Copy() const;

  /// Adds a config's components and nodes, which replace any of the same names.
  void ApplyConfig(Input &config, RandomEngine &random);
  /// The two halves of ApplyConfig. AddNodes also checks the components that were added before.
  void AddComponent(NamedComponent component);
  void AddNodes(std::vector<Node> added);

  /// Throws, and changes nothing, if the nodes do not fit each other or the components.
  void SetNodes(std::vector<Node> nodes);
  void ReplaceComponent(int32 index, std::unique_ptr<Component> component);
  void RemoveUnusedComponents();

  const std::vector<Node> &Nodes() const { return nodes_; }
  /// Null if there is no such node.
  const Node *FindNode(const std::string &name) const;
  /// Throws if there is no such node.
  const Node &GetNode(const std::string &name) const;
  int32 OutputDim(const Node &node) const;
  int32 Dim(const Term &term) const;

  int32 NumComponents() const { return static_cast<int32>(components_.size()); }
  const std::string &ComponentName(int32 index) const { return components_[index].name; }
  Component &GetComponent(int32 index) { return *components_[index].component; }
  const Component &GetComponent(int32 index) const { return *components_[index].component; }
  int32 ComponentIndex(const Node &node) const;
  /// The indices of the components whose names match a shell pattern, such as "tdnn*".
  std::vector<int32> ComponentsMatching(const std::string &pattern) const;

  /// The period with which the network's structure repeats in time.
  int32 Modulus() const;

 private:
  void CheckNode(const Node &node) const;
  int32 SourceDim(const std::string &name) const;
  int32 InputDim(const Node &node) const;

  std::vector<Node> nodes_;
  std::vector<NamedComponent> components_;
  std::unordered_map<std::string, int32> node_index_;
  std::unordered_map<std::string, int32> component_index_;
};

}  // namespace nnetkit
