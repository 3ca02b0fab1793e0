#pragma once

// Recomputes the stored statistics of BatchNorm and SpatialBN.

#include "nnet/nnet.h"
#include "nnet/train/cluster.h"
#include "nnet/train/evaluate.h"

namespace nnetkit {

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
