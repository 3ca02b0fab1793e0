#pragma once

// Decides which layers may be computed and stored in 8 bits, and estimates their inputs from the
// model alone. Storage and computation both go by this, so they round the same layers alike.

#include <map>

#include "cudamatrix/quantize.h"
#include "nnet/compute/graph.h"

namespace nnetkit {

struct LayerInput {
  /// False for a layer that reads the features, or anything made of them that no BatchNorm or
  /// trained layer has evened out: such columns differ too much in size to share a scale. Also
  /// false where the columns are too few to pay for their scales, or too many for 32-bit sums.
  bool suits_low_precision = true;
  ExpectedInput expected;
};

/// By the index of each component that has weights, or whose members may have.
using LayerInputs = std::map<int32, LayerInput>;

/// Adds the layers of `graph`, which no pass may have changed. A component that serves several
/// steps is judged by the strictest, and estimated from the first. The estimates take a pass over
/// all weights, and are made only if `estimate` is set.
void AddLayerInputs(const Graph &graph, bool estimate, LayerInputs &inputs);

/// Whether `tap`, an input of a layer with `outputs` columns, shares a scale with the input before
/// it. Each scale costs something for every output. So where the outputs are the many, frames of
/// one source share a scale, though each frame is then quantized once for each tap.
bool SharesScale(const Part &before, const Part &tap, int32 outputs);

}  // namespace nnetkit
