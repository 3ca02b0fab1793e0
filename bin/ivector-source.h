#pragma once

#include <optional>
#include <string>

#include "bin/command-line.h"

namespace nnetkit {

/// Finds an utterance's i-vectors, by Kaldi's flags.
class IvectorSource {
 public:
  void Register(CommandLine &command);

  /// 0 unless the i-vectors are online.
  int32 OnlinePeriod() const;

  /// Checks the flags, and opens the tables.
  void Open(bool model_needs_them);

  /// One row, or one for each period. Empty if no table was given; nothing if it lacks them.
  std::optional<Matrix> Find(const std::string &utterance);

 private:
  std::string vectors_rspecifier_;
  std::string online_rspecifier_;
  std::string speakers_rspecifier_;
  int32 online_period_ = 0;
  std::optional<RandomAccessReader<Vector>> vectors_;
  std::optional<RandomAccessReader<Matrix>> online_;
  std::optional<RandomAccessReader<std::string>> speakers_;
};

}  // namespace nnetkit
