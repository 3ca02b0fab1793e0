#pragma once

// The spelling of each word id, from words.txt or from the table inside a graph file.

#include <mutex>
#include <vector>

#include "speech/graph/mapped-file.h"

namespace nnetkit {

/// The spellings stay in the mapped file. Threads may share a table.
class WordTable {
 public:
  static constexpr int32 kNoWord = -1;

  /// From lines of "word id".
  explicit WordTable(MappedFile text);
  /// From OpenFst's binary table, which is the part `symbols` of `file`.
  WordTable(MappedFile file, std::string_view symbols);

  /// One more than the highest id.
  int32 Size() const { return static_cast<int32>(entries_.size()); }
  /// Throws, naming the file, if no word has this id.
  std::string_view Spelling(int32 id) const;
  /// The id, or kNoWord. The first call indexes the table.
  int32 Find(std::string_view word) const;

 private:
  struct Entry {
    uint32 offset = 0;
    uint32 length = 0;
  };

  void Add(std::string_view word, int64 id);
  std::string_view Text(int32 id) const {
    return {table_.data() + entries_[id].offset, entries_[id].length};
  }
  /// The slot of the open-addressed index that holds `word`, or the free one where it would go.
  int32 &Slot(std::string_view word) const;

  MappedFile file_;
  std::string_view table_;
  std::vector<Entry> entries_;
  mutable std::once_flag indexed_;
  mutable std::vector<int32> index_;
};

}  // namespace nnetkit
