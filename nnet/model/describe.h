#pragma once

// Describes a network for people: as text, or as a drawing.

#include <string>

#include "nnet/nnet.h"

namespace nnetkit {

/// What nnet-info prints: context, size, nodes and components.
std::string Info(const Nnet &nnet);

/// The graph in Graphviz's language.
std::string Dot(const Nnet &nnet);

}  // namespace nnetkit
