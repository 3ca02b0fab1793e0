#pragma once

// The nodes of a network, and their config lines.

#include <string>

#include "nnet/descriptor.h"

namespace nnetkit {

class ConfigLine;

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

}  // namespace nnetkit
