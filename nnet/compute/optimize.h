#pragma once

// Passes that make a graph cheaper and leave its result as it is.

#include "nnet/compute/graph.h"

namespace nnetkit {

/// The graph after those passes that hold in training and for the backward pass:
/// copies are skipped, and pairs of components that have a fused form, such as statistics
/// extraction and pooling, take it.
Graph TrainingGraph(const Nnet &nnet, const GraphEnds &ends = {});

/// The passes of TrainingGraph, and more: a linear component becomes a product that reads its taps
/// in place and absorbs the ReLU, BatchNorm and bypass after it, and what does not depend on a loop
/// moves out of it. The graph then holds prepared weights, so its network may no longer change. If
/// `spent` is that network, each layer's weights are moved out of it, so that only one copy is
/// held.
void OptimizeForInference(Graph &graph, Nnet *spent = nullptr);

}  // namespace nnetkit
