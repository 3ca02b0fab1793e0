#pragma once

// Writes a table of features, and perhaps one of their lengths, as a tool's flags say.

#include <optional>
#include <string>

#include "bin/command-line.h"
#include "matrix/options/compression-flags.h"

namespace nnetkit {

/// The flags of a tool that writes features.
struct FeatureWriterOptions : CompressionFlags {
  void Register(CommandLine &command) {
    CompressionFlags::Register(command);
    command.Flag("write-num-frames", lengths, Role::kTableOut,
                 "A wspecifier for the number of frames of each entry");
  }

  std::string lengths;
};

class FeatureWriter {
 public:
  FeatureWriter(const std::string &wspecifier, const FeatureWriterOptions &options)
      : features_(wspecifier, options.Method()) {
    if (!options.lengths.empty()) lengths_.emplace(options.lengths);
  }

  void Write(const std::string &key, ConstMatrixView features) {
    features_.Write(key, features);
    if (lengths_) lengths_->Write(key, features.rows);
  }

  void Close() {
    features_.Flush();
    if (lengths_) lengths_->Close();
    features_.Close();
  }

 private:
  TableWriter<Matrix> features_;
  std::optional<TableWriter<int32>> lengths_;
};

}  // namespace nnetkit
