#pragma once

#include <functional>

#include "nnet/train/examples.h"

namespace nnetkit {

/// Told of each minibatch's input frames and examples.
using ProgressCallback = std::function<void(int64 frames, int64 examples)>;

int64 CountFrames(std::span<const Example> examples);

/// Some examples, and the graph's outputs for them.
using BatchVisitor =
    std::function<void(std::span<const Example>, const LoadedExamples &, std::vector<Value>)>;

/// Runs `examples` in test mode, in order, some thousands of frames at a time.
void ForEachBatch(const Graph &graph, const ExampleSource &source,
                  std::span<const Example> examples, bool with_targets, const BatchVisitor &visit,
                  const ProgressCallback &progress = nullptr);

/// Scores `examples` in test mode.
Score Evaluate(const Graph &graph, const ExampleSource &source, std::span<const Example> examples,
               Confusion *confusion = nullptr, const ProgressCallback &progress = nullptr);

/// The mean of the exponential of the output, whose rows are log-probabilities, over the examples
/// of all processes.
Vector MeanPosterior(const Graph &graph, const ExampleSource &source,
                     std::span<const Example> examples, const Cluster &cluster);

}  // namespace nnetkit
