#pragma once

// Runs a model over a table of utterances: reading, computing and writing overlap, on the model's
// threads, and memory does not grow with the table.

#include <functional>
#include <optional>
#include <string>

#include "nnet/prepared-model.h"

namespace nnetkit {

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
