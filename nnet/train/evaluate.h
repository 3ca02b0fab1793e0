#pragma once

#include <functional>

#include "nnet/train/examples.h"

namespace nnetkit {

/// Told of each minibatch's input frames and examples.
using ProgressCallback = std::function<void(int64 frames, int64 examples)>;

int64 CountFrames(std::span<const Example> examples);

/// Scores `examples` in test mode.
Score Evaluate(const Graph &graph, const ExampleSource &source, std::span<const Example> examples,
               Confusion *confusion = nullptr, const ProgressCallback &progress = nullptr);

}  // namespace nnetkit
