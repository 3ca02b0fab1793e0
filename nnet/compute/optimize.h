#pragma once

// Passes that make a graph cheaper and leave its result as it is.

#include "nnet/compute/graph.h"

namespace nnetkit {

/// The graph after those passes that hold in training and for the backward pass:
/// copies are skipped, and pairs of components that have a fused form, such as statistics
/// extraction and pooling, take it.
Graph TrainingGraph(const Nnet &nnet, const GraphEnds &ends = {});

/// Those, and more: a linear component becomes a product that reads its taps in place and absorbs
/// the ReLU, BatchNorm and bypass after it, and what does not depend on a loop moves out of it.
/// The graph then holds prepared weights, so its network may no longer change. Given that
/// network as `spent`, it takes the weights out of it, one layer at a time.
void OptimizeForInference(Graph &graph, Nnet *spent = nullptr);

}  // namespace nnetkit
