#pragma once

// Gives a graph's products their weights, in the form that the active device runs.

#include "nnet/compute/graph.h"
#include "nnet/compute/layer-inputs.h"

namespace nnetkit {

/// The weights and bias of the whole layer behind a product.
LinearMap MapOf(const op::Product &product);

/// What the active precision needs to know of a graph's layers, before any pass changes the graph.
/// If the model stores some layers in int8, then no others are quantized. `spent` is as for
/// OptimizeForInference.
LayerInputs InputsToPrepareFor(const Graph &graph, const Nnet *spent);

/// Products with the same weights share them.
void PrepareProducts(Graph &graph, const LayerInputs &inputs, Nnet *spent);

/// Widens the stored weights of the components that the graph calls.
void PrepareCalls(const Graph &graph, Nnet &spent);

}  // namespace nnetkit
