#pragma once

// Finds each utterance's i-vectors in the tables that Kaldi's flags name.

#include <optional>
#include <string>

#include "matrix/options/flag-set.h"

namespace nnetkit {

class IvectorTables {
 public:
  void Register(FlagSet &flags);

  /// 0 unless the i-vectors are online.
  int32 OnlinePeriod() const;

  /// Checks the flags, and opens the tables.
  void Open(bool model_needs_them);

  /// One row, or one for each period. An empty matrix if the model takes none, and nothing if the
  /// table lacks the utterance.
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
