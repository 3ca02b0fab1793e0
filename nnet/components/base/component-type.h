#pragma once

// Finds a component's type in a model file.

#include "nnet/component.h"

namespace nnetkit {

/// Reads a component's opening token, and makes a component of that type, which can Read the rest.
std::unique_ptr<Component> NewOfNextType(TokenReader &reader);

}  // namespace nnetkit
