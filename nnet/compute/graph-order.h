#pragma once

// Sorts a graph's steps for execution, and measures how far in time they are read.

#include <vector>

#include "nnet/compute/graph.h"

namespace nnetkit {

/// Drops the steps that no output depends on, puts the rest in an order that can run,
/// and finds the loops and the axes. Throws, naming a node, if there is no such order.
void OrderSteps(Graph &graph);

/// For each step: the output at time t reads it only within [t - left, t + right], optional reads
/// included, and each loop taken once. A fixed time counts as an offset.
std::vector<Context> Reaches(const Graph &graph);

/// The largest side of any of the Reaches. Throws if that is beyond the limit.
int32 TotalReach(const Graph &graph);

}  // namespace nnetkit
