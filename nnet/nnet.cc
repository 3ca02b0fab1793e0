#include "nnet/nnet.h"

#include <fnmatch.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"
#include "nnet/config-line.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

int32 RequireAtLeast(ConfigLine &line, std::string_view key, int32 least) {
  const auto value = line.Require<int32>(key);
  if (value < least) Fail("{} must be at least {}, got {}", key, least, value);
  return value;
}

Objective ParseObjective(const std::string &name) {
  if (name == "linear") return Objective::kLinear;
  if (name == "quadratic") return Objective::kQuadratic;
  Fail("objective must be linear or quadratic, got {}", Quoted(name));
}

Node::Kind ParseKind(const std::string &word) {
  if (word == "input-node") return Node::Kind::kInput;
  if (word == "component-node") return Node::Kind::kComponent;
  if (word == "dim-range-node") return Node::Kind::kDimRange;
  if (word == "output-node") return Node::Kind::kOutput;
  if (word == "input" || word.ends_with("-layer")) {
    Fail("{} starts an xconfig line; turn the file into a config with xconfig_to_configs.py",
         Quoted(word));
  }
  const std::vector<std::string> known = {"component", "input-node", "component-node",
                                          "dim-range-node", "output-node"};
  Fail("a line cannot start with {}{}", Quoted(word), DidYouMean(word, known));
}

}  // namespace

Node ParseNode(ConfigLine &line) {
  Node node{.kind = ParseKind(line.FirstWord()), .name = RequireName(line)};
  switch (node.kind) {
    case Node::Kind::kInput:
      node.dim = RequireAtLeast(line, "dim", 1);
      break;
    case Node::Kind::kComponent:
      node.component = RequireName(line, "component");
      node.input = ParseDescriptor(line.Require<std::string>("input"));
      break;
    case Node::Kind::kDimRange:
      node.input = {Term{.node = RequireName(line, "input-node")}};
      node.dim_offset = RequireAtLeast(line, "dim-offset", 0);
      node.dim = RequireAtLeast(line, "dim", 1);
      break;
    case Node::Kind::kOutput:
      node.input = ParseDescriptor(line.Require<std::string>("input"));
      node.objective = ParseObjective(line.Get<std::string>("objective").value_or("linear"));
      break;
  }
  line.CheckAllUsed();
  return node;
}

std::string ToString(const Node &node, std::string_view dims) {
  switch (node.kind) {
    case Node::Kind::kInput:
      return fmt::format("input-node name={} dim={}", node.name, node.dim);
    case Node::Kind::kComponent:
      return fmt::format("component-node name={} component={} input={}{}", node.name,
                         node.component, ToString(node.input), dims);
    case Node::Kind::kDimRange:
      return fmt::format("dim-range-node name={} input-node={} dim-offset={} dim={}", node.name,
                         node.input[0].node, node.dim_offset, node.dim);
    case Node::Kind::kOutput:
      break;
  }
  return fmt::format("output-node name={} input={}{} objective={}", node.name, ToString(node.input),
                     dims, node.objective == Objective::kLinear ? "linear" : "quadratic");
}

std::string Describe(const Node &node) {
  return fmt::format("{}{}node {}", node.origin, node.origin.empty() ? "" : ": ",
                     Quoted(node.name));
}

std::string RequireName(ConfigLine &line, std::string_view key) {
  auto name = line.Require<std::string>(key);
  if (!IsValidName(name)) {
    Fail("{}={} is not a valid name: use a letter or _, then letters, digits and _ . -", key,
         Quoted(name));
  }
  if (name.size() > kMaxTokenLength) {
    Fail("{}={} is too long; the limit is {} bytes", key, Quoted(name), kMaxTokenLength);
  }
  return name;
}

Nnet::Nnet(std::vector<Node> nodes, std::vector<NamedComponent> components) {
  for (NamedComponent &component : components) {
    if (component_index_.contains(component.name)) {
      Fail("there are two components named {}", Quoted(component.name));
    }
    AddComponent(std::move(component));
  }
  SetNodes(std::move(nodes));
}

Nnet Nnet::Copy() const {
  std::vector<NamedComponent> components;
  components.reserve(components_.size());
  for (const auto &[name, component] : components_) components.push_back({name, component->Copy()});
  return {nodes_, std::move(components)};
}

void Nnet::ApplyConfig(Input &config, RandomEngine &random) {
  std::vector<Node> added;
  std::unordered_set<std::string> new_components;
  std::string text;
  for (int64 number = 1; config.ReadLine(text); ++number) {
    const std::string origin = fmt::format("{}:{}", config.Name(), number);
    InContext(origin, [&] {
      ConfigLine line(text);
      if (line.Empty()) return;
      if (line.FirstWord() != "component") {
        added.push_back(ParseNode(line));
        added.back().origin = origin;
        return;
      }
      const std::string name = RequireName(line);
      if (!new_components.insert(name).second) Fail("a second component is named {}", Quoted(name));
      InContext("component " + Quoted(name), [&] {
        AddComponent({name, NewComponent(line, random)});
      });
    });
  }
  if (nodes_.empty() && added.empty()) Fail("{}: the config defines no node", config.Name());
  AddNodes(std::move(added));
}

void Nnet::AddNodes(std::vector<Node> added) {
  std::unordered_set<std::string> names;
  for (const Node &node : added) names.insert(node.name);
  std::vector<Node> nodes = nodes_;
  std::erase_if(nodes, [&](const Node &node) { return names.contains(node.name); });
  std::ranges::move(added, std::back_inserter(nodes));
  SetNodes(std::move(nodes));
}

void Nnet::SetNodes(std::vector<Node> nodes) {
  if (nodes.size() > kMaxNodes)
    Fail("{} nodes are too many; the limit is {}", nodes.size(), kMaxNodes);
  std::unordered_map<std::string, int32> index;
  for (const Node &node : nodes) {
    if (!index.emplace(node.name, index.size()).second) Fail("{} is defined twice", Describe(node));
    if (node.kind == Node::Kind::kComponent)
      InContext(Describe(node), [&] { ComponentIndex(node); });
  }
  nodes_.swap(nodes);
  node_index_.swap(index);
  try {
    for (const Node &node : nodes_) InContext(Describe(node), [&] { CheckNode(node); });
  } catch (const Error &) {
    nodes_.swap(nodes);
    node_index_.swap(index);
    throw;
  }
}

void Nnet::CheckNode(const Node &node) const {
  const int32 given = InputDim(node);
  if (node.kind == Node::Kind::kComponent) {
    const Component &component = GetComponent(ComponentIndex(node));
    if ((component.Properties() & kNeedsNoInput) == 0 && given != component.InputDim()) {
      Fail("its input has dimension {}, but component {} takes {}", given, Quoted(node.component),
           component.InputDim());
    }
  } else if (node.kind == Node::Kind::kDimRange) {
    if (GetNode(node.input[0].node).kind == Node::Kind::kDimRange) {
      Fail("its source {} is a dim-range node too", Quoted(node.input[0].node));
    }
    if (node.dim > given - node.dim_offset) {
      Fail("dim-offset {} and dim {} exceed the {} columns of {}", node.dim_offset, node.dim, given,
           Quoted(node.input[0].node));
    }
  }
}

void Nnet::AddComponent(NamedComponent component) {
  if (NumComponents() == kMaxNodes && !component_index_.contains(component.name))
    Fail("there are too many components; the limit is {}", kMaxNodes);
  const auto [entry, is_new] = component_index_.emplace(component.name, NumComponents());
  if (is_new) components_.emplace_back();
  components_[entry->second] = std::move(component);
}

void Nnet::ReplaceComponent(int32 index, std::unique_ptr<Component> component) {
  assert(component->InputDim() == GetComponent(index).InputDim());
  assert(component->OutputDim() == GetComponent(index).OutputDim());
  components_[index].component = std::move(component);
}

void Nnet::RemoveUnusedComponents() {
  std::unordered_set<std::string> used;
  for (const Node &node : nodes_) used.insert(node.component);
  std::erase_if(components_, [&](const NamedComponent &c) { return !used.contains(c.name); });
  *this = Nnet(std::move(nodes_), std::move(components_));
}

const Node *Nnet::FindNode(const std::string &name) const {
  const auto entry = node_index_.find(name);
  return entry == node_index_.end() ? nullptr : &nodes_[entry->second];
}

const Node &Nnet::GetNode(const std::string &name) const {
  const Node *node = FindNode(name);
  if (node == nullptr)
    Fail("there is no node named {}{}", Quoted(name), DidYouMean(name, nodes_, &Node::name));
  return *node;
}

int32 Nnet::ComponentIndex(const Node &node) const {
  const auto entry = component_index_.find(node.component);
  if (entry == component_index_.end()) {
    Fail("there is no component named {}{}", Quoted(node.component),
         DidYouMean(node.component, components_, &NamedComponent::name));
  }
  return entry->second;
}

std::vector<int32> Nnet::ComponentsMatching(const std::string &pattern) const {
  std::vector<int32> matching;
  for (int32 c = 0; c < NumComponents(); ++c) {
    if (fnmatch(pattern.c_str(), ComponentName(c).c_str(), 0) == 0) matching.push_back(c);
  }
  return matching;
}

int32 Nnet::OutputDim(const Node &node) const {
  if (node.kind == Node::Kind::kComponent) return GetComponent(ComponentIndex(node)).OutputDim();
  return node.kind == Node::Kind::kOutput ? InputDim(node) : node.dim;
}

int32 Nnet::SourceDim(const std::string &name) const {
  const Node &source = GetNode(name);
  if (source.kind == Node::Kind::kOutput) Fail("the output node {} cannot be read", Quoted(name));
  return OutputDim(source);
}

int32 Nnet::Dim(const Term &term) const {
  return TermDim(term, [this](const std::string &name) { return SourceDim(name); });
}

int32 Nnet::InputDim(const Node &node) const {
  int64 dim = 0;
  for (const Term &term : node.input) dim += Dim(term);
  if (dim > kMaxDim) Fail("its input has {} columns; the limit is {}", dim, kMaxDim);
  return static_cast<int32>(dim);
}

int32 Nnet::Modulus() const {
  int64 modulus = 1;
  for (const Node &node : nodes_) {
    ForEachTerm(node.input, [&](const Term &term) {
      if (term.kind == Term::Kind::kRound) modulus = std::lcm(modulus, term.number);
      if (term.kind == Term::Kind::kSwitch) modulus = std::lcm(modulus, std::ssize(term.args));
      if (modulus > kMaxModulus) {
        Fail("{}: Round and Switch repeat only every {} frames; the limit is {}", Describe(node),
             modulus, kMaxModulus);
      }
    });
  }
  return static_cast<int32>(modulus);
}

}  // namespace nnetkit
