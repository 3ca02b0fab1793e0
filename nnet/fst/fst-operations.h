#pragma once

// What turns a transcript's graph into a numerator. As in Kaldi, where several arcs or epsilon
// paths become one, the cheapest stands for them all.

#include <optional>
#include <vector>

#include "nnet/fst/fst.h"

namespace nnetkit {

/// Sorts as Fst::Arcs, and leaves one of the arcs that differ in cost alone.
void KeepCheapestOfParallelArcs(std::vector<Fst::Arc> &arcs);

/// Throws if an operation has made more arcs than any utterance needs.
void CheckDerivedSize(const std::vector<Fst::Arc> &arcs);

/// The states are numbered by their distance from the start.
Fst WithoutEpsilons(const Fst &fst);

/// Keeps the states from which a final one can be reached, in their order.
Fst WithoutDeadEnds(const Fst &fst);

/// The fewest arcs on a path, if there is a path.
std::optional<int32> ShortestLength(const Fst &fst);

bool HasPathOfLength(const Fst &fst, int32 length);

}  // namespace nnetkit
