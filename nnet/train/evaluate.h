#pragma once

// Runs examples through a network in test mode.

#include <functional>

#include "nnet/train/examples.h"

namespace nnetkit {

/// Hears how far some long work has come. This base class ignores it.
struct ProgressListener {
  virtual ~ProgressListener() = default;
  /// `total` is in utterances, or for training in examples.
  virtual void Begin(int64 /*total*/, const std::string & /*label*/) {}
  virtual void Add(int64 /*frames*/, int64 /*count*/) {}
};

int64 CountFrames(std::span<const Example> examples);
/// Reports the frames of `examples`, and the utterances that start among them. `listener` may be
/// null.
void Report(std::span<const Example> examples, ProgressListener *listener);

/// Some examples, and the graph's outputs for them.
using BatchVisitor =
    std::function<void(std::span<const Example>, const LoadedExamples &, std::vector<Value>)>;

/// Runs `examples` in test mode, in order, some thousands of frames at a time.
void ForEachBatch(const Graph &graph, const ExampleSource &source,
                  std::span<const Example> examples, bool with_targets, const BatchVisitor &visit,
                  ProgressListener *progress = nullptr);

/// Scores `examples` in test mode.
Score Evaluate(const Graph &graph, const ExampleSource &source, std::span<const Example> examples,
               Confusion *confusion = nullptr, ProgressListener *progress = nullptr);

/// The mean of the softmax of the output, over the examples of all processes.
Vector MeanPosterior(const Graph &graph, const ExampleSource &source,
                     std::span<const Example> examples, const Cluster &cluster);

}  // namespace nnetkit
