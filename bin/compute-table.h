#pragma once

// The flags and the progress of the tools that run a model over a table of features.

#include <functional>
#include <optional>
#include <string>

#include "bin/device-flags.h"
#include "bin/progress.h"
#include "nnet/inference/flags.h"
#include "nnet/inference/tables.h"

namespace nnetkit {

class TableTool {
 public:
  using Inspector = std::function<void(const Model &)>;
  using Writer = std::function<void(const std::string &key, ConstMatrixView output)>;

  /// Registers the flags of the device, the graph and --shard.
  explicit TableTool(CommandLine &command);
  /// Registers the flags of the chunks and the i-vectors, for a tool that has an output for each
  /// frame.
  void RegisterFrameFlags();

  /// Selects the device, and opens the model and the i-vectors. `inspect` may still set `options`.
  PreparedModel Load(const std::string &rxfilename, const Inspector &inspect = {});

  /// Adds the i-vectors. Warns, and returns false, if the utterance must be skipped.
  bool Admit(KeyedUtterance &utterance);
  /// Starts the progress bar, and gives a job that reads the admitted utterances of `features`.
  TableJob Start(SequentialReader<Matrix> &features, const std::string &name, const Writer &write);
  /// The same for a caller that reads and admits the utterances itself.
  TableJob Start(std::optional<int64> size, const std::string &name, const Writer &write);
  /// Logs the totals. Throws if no utterance was done.
  void Finish(const TableJob &job) { progress->Finish(job.name, shard.index > 1); }

  ComputeOptions options;
  XvectorOptions xvector;
  Shard shard;
  std::optional<Progress> progress;

 private:
  CommandLine &command_;
  DeviceFlags device_;
  std::optional<IvectorTables> ivectors_;
};

}  // namespace nnetkit
