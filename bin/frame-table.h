#pragma once

// What the tools share that compute an output for each frame of a table.

#include <memory>
#include <string>

#include "bin/compute-table.h"
#include "bin/ivector-source.h"

namespace nnetkit {

class FrameTable {
 public:
  /// The flags of the device, the chunks and the i-vectors.
  void Register(CommandLine &command);
  /// --use-priors, --acoustic-scale and --apply-exp.
  void RegisterPostProcessing(CommandLine &command);

  /// Opens the model and the input tables. `inspect` sees the model first, and may set options.
  void Open(const CommandLine &command, const std::string &model, const std::string &rspecifier,
            const ComputeFlags::Inspector &inspect = {});
  void ComputeInto(const std::string &wspecifier);

 private:
  ComputeFlags flags_;
  IvectorSource ivectors_;
  std::unique_ptr<Engine> engine_;
  std::string rspecifier_;
  std::unique_ptr<SequentialReader<Matrix>> features_;
};

}  // namespace nnetkit
