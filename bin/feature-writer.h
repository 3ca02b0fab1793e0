#pragma once

#include <optional>
#include <string>

#include "bin/command-line.h"
#include "matrix/io/table.h"

namespace nnetkit {

/// The flags of a tool that writes features.
struct FeatureWriterOptions {
  void Register(CommandLine &command) {
    RegisterCompression(command);
    command.Flag("write-num-frames", lengths, Role::kTableOut,
                 "A wspecifier for the number of frames of each entry");
  }

  void RegisterCompression(CommandLine &command) {
    command.Flag("compress", compress, "Write compressed matrices, which loses precision");
    command.Flag("compression-method", method, 1, 7,
                 "1: automatic; 2: for speech; 3, 5: two bytes, one byte; 4: int16; 6: uint8; "
                 "7: from 0 to 1");
  }

  Compression Method() const { return compress ? Compression{method} : Compression::kNone; }

  bool compress = false;
  int32 method = 1;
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
