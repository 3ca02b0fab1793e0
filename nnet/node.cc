#include "nnet/node.h"

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"
#include "nnet/config-line.h"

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

}  // namespace nnetkit
