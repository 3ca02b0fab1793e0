#pragma once

// What the tools that read a corpus share: the flags of the device and of i-vectors, and progress.

#include "bin/device-flags.h"
#include "bin/progress.h"
#include "matrix/error.h"
#include "nnet/inference/tables.h"
#include "nnet/train/training.h"

namespace nnetkit {

struct CorpusFlags {
  void Register(CommandLine &command) {
    device.Register(command);
    ivectors.Register(command);
  }

  /// After Parse: selects the device, reads the model, and gives `data` the i-vectors that it
  /// needs.
  Model Load(const CommandLine &command, const std::string &path, DataOptions &data) {
    device.Select(command);
    Model model = ReadModel(path);
    const Graph graph =
        InContext(path, [&] { return BuildGraph(model.nnet, {{data.loss.output_node}}); });
    data.corpus.online_ivector_period = ivectors.OnlinePeriod();
    ivectors.Open(graph.Find<op::Ivector>() != nullptr);
    data.corpus.find_ivectors = [this](const std::string &key) { return ivectors.Find(key); };
    return model;
  }

  DeviceFlags device;
  IvectorTables ivectors;
};

struct ProgressBar : TrainingListener {
  void Begin(int64 total, const std::string &label) override { bar.emplace(total, label); }
  void Add(int64 frames, int64 count) override { bar.value().Add(frames, count); }

  std::optional<Progress> bar;
};

}  // namespace nnetkit
