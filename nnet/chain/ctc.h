#pragma once

// Connectionist temporal classification (Graves and others, 2006). A path has a token or a blank at
// each frame, and spells what is left once repeats are merged and blanks are dropped.

#include <span>
#include <vector>

#include "nnet/fst/fst.h"

namespace nnetkit {

/// All the paths that spell `tokens`, for SumOverPaths.
Fst CtcGraph(std::span<const int32> tokens, int32 blank = 0);

/// A frame for each token, and a blank between each two that are the same.
int64 FewestCtcFrames(std::span<const int32> tokens);

/// The tokens that a path spells.
std::vector<int32> Spelling(std::span<const int32> path, int32 blank = 0);

/// The fewest insertions, deletions and substitutions that turn one into the other.
int32 EditDistance(std::span<const int32> a, std::span<const int32> b);

}  // namespace nnetkit
