#pragma once

// Gives a graph's products their weights, in the form that the active device runs.

#include "nnet/compute/graph.h"

namespace nnetkit {

/// For each step, whether it holds features as they came, if only rearranged or added up.
std::vector<bool> FindRawFeatures(const Graph &graph);

/// That of the whole layer behind a product.
LinearMap MapOf(const op::Product &product);

/// Products with the same weights share them. `spent` is as for OptimizeForInference.
void PrepareProducts(Graph &graph, Nnet *spent);

/// Readies the components that the graph calls, which may have been read as they were stored.
void PrepareCalls(const Graph &graph, Nnet &spent);

}  // namespace nnetkit
