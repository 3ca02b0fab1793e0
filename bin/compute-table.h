#pragma once

// What nnet-compute and nnet-xvector-compute share.

#include <functional>
#include <string>
#include <vector>

#include "bin/device-flags.h"
#include "matrix/in-order.h"
#include "nnet/inference/engine.h"

namespace nnetkit {

/// Those that steer Kaldi's compiler, apart from --optimization.optimize.
void IgnoreKaldiOptimizationFlags(CommandLine &command);

struct ComputeFlags {
  using Inspector = std::function<void(const Model &, ComputeOptions &)>;

  void Register(CommandLine &command);
  /// Selects the device, and reads the model.
  std::unique_ptr<Engine> Load(const CommandLine &command, const std::string &rxfilename,
                               const Inspector &inspect = {});

  DeviceFlags device;
  ComputeOptions options;
  Shard shard;
};

/// Utterances that are computed together.
struct UtteranceBatch {
  struct Entry {
    std::string key;
    Matrix features;
    Matrix ivectors;
  };

  std::vector<Utterance> Views() const;

  std::vector<Entry> entries;
};

struct TableComputation {
  /// May add the entry's i-vectors. Returns why it is skipped, or nothing.
  std::function<std::string(UtteranceBatch::Entry &)> admit;
  /// Runs on several threads at once; the deliveries run in the table's order, one at a time.
  std::function<Delivery(const UtteranceBatch &)> compute;
  /// Runs at the end.
  std::function<void()> close;
};

/// Reads `features` in batches, shows the progress, and names the utterance in any error.
void ComputeTable(SequentialReader<Matrix> &features, const std::string &rspecifier, Shard shard,
                  int32 batch_frames, const TableComputation &computation);

}  // namespace nnetkit
