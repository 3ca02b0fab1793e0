#pragma once

// Runs a model over a table of utterances: reading, computing and writing overlap, on the model's
// threads, and memory does not grow with the table.

#include <functional>
#include <optional>
#include <string>

#include "matrix/options/flag-set.h"
#include "nnet/prepared-model.h"

namespace nnetkit {

/// Finds each utterance's i-vectors in the tables that Kaldi's flags name.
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

struct KeyedUtterance {
  std::string key;
  Matrix features;
  Matrix ivectors;
};

/// One thread reads, and one writes, at a time. Outputs are written in the order of reading.
struct TableJob {
  std::string name;  ///< Of the table, for errors.
  std::function<std::optional<KeyedUtterance>()> read;
  std::function<void(const KeyedUtterance &, ConstMatrixView output)> write;
};

/// Each output is that of PreparedModel::Compute. An error names its utterance.
void ComputeTable(const PreparedModel &model, const TableJob &job);
/// Each output is the one row of PreparedModel::Embed.
void EmbedTable(const PreparedModel &model, const XvectorOptions &options, const TableJob &job);

}  // namespace nnetkit
