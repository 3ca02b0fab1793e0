#pragma once

// Measures what each layer's quantization costs a model, on the user's own features.

#include <span>
#include <string>
#include <vector>

#include "nnet/inference/engine.h"

namespace nnetkit {

/// The signal-to-noise ratios of a model's output against float32, in dB.
struct Int8Errors {
  struct Layer {
    std::string component;
    double alone = 0;  ///< With only this layer in int8.
  };

  std::vector<Layer> layers;  ///< The layers that int8 applies to, the worst first.
  double together = 0;
};

/// Runs the utterances once for each layer, on the CPU. With `xvector`, the outputs are embeddings.
Int8Errors MeasureInt8Errors(const Nnet &nnet, const ComputeOptions &options,
                             const std::optional<XvectorOptions> &xvector,
                             std::span<const UtteranceView> utterances);

}  // namespace nnetkit
