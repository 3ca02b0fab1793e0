#pragma once

// Gives a graph's products their weights, in the form that the active device runs.

#include "nnet/compute/graph.h"

namespace nnetkit {

/// That of the whole layer behind a product.
LinearMap MapOf(const op::Product &product);

/// Products with the same weights share them. `spent` is as for OptimizeForInference.
void PrepareProducts(Graph &graph, Nnet *spent);

}  // namespace nnetkit
