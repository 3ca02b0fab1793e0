#pragma once

// Runs examples through a network without training it: to score them, or to renew its statistics.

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

struct StatsOptions {
  int32 minibatch_size = 32;
  /// Renew the statistics of components in test mode too.
  bool thaw = false;
};

/// Replaces the stored statistics behind the graph's output by those of `examples`. Each minibatch
/// is normalised by its own statistics, as in training, but without dropout. Returns false, and
/// does nothing, if there are no statistics to renew.
bool RenewStats(Nnet &nnet, const Graph &graph, const ExampleSource &source,
                std::span<const Example> examples, const StatsOptions &options,
                const Cluster &cluster = {}, ProgressListener *progress = nullptr);

}  // namespace nnetkit
