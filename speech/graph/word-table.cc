// Parses both forms of a table of words, and finds a word's id.

#include "speech/graph/word-table.h"

#include <algorithm>
#include <bit>

#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit {

WordTable::WordTable(MappedFile text) : file_(std::move(text)), table_(file_.Bytes()) {
  int64 number = 0;
  try {
    for (std::string_view rest = table_; !rest.empty();) {
      const size_t end = std::min(rest.find('\n'), rest.size());
      const std::string_view line = Trim(WithoutByteOrderMark(rest.substr(0, end)));
      rest.remove_prefix(std::min(end + 1, rest.size()));
      ++number;
      if (line.empty()) continue;
      const size_t gap = line.find_first_of(" \t");
      if (gap == std::string_view::npos) Fail("expected a word and its id, got {}", Quoted(line));
      Add(line.substr(0, gap), Parse<int64>(Trim(line.substr(gap))));
    }
  } catch (const std::exception &) {
    RethrowWithPrefix(fmt::format("{}, line {}: ", file_.Name(), number));
  }
}

WordTable::WordTable(MappedFile file, std::string_view symbols)
    : file_(std::move(file)), table_(symbols) {
  ByteReader reader(file_);
  reader.ReadBytes(symbols.data() - file_.Bytes().data() + int64{sizeof(int32)});
  reader.ReadString();
  reader.Read<int64>();
  for (auto left = reader.Read<int64>(); left > 0; --left) {
    const std::string_view word = reader.ReadString();
    Add(word, reader.Read<int64>());
  }
}

void WordTable::Add(std::string_view word, int64 id) {
  // Ids may have gaps, but no id may ask for much more memory than the table's own size.
  constexpr int64 kSpareIds = 1 << 22;
  if (table_.size() > UINT32_MAX) Fail("the table of words is over 4 GiB");
  if (id < 0 || id > std::min<int64>(std::ssize(table_) + kSpareIds, INT32_MAX / 2)) {
    Fail("the word {} has the id {}, which is out of range", Quoted(word), id);
  }
  if (id >= Size()) entries_.resize(id + 1);
  entries_[id] = {static_cast<uint32>(word.data() - table_.data()),
                  static_cast<uint32>(word.size())};
}

std::string_view WordTable::Spelling(int32 id) const {
  if (id < 0 || id >= Size() || entries_[id].length == 0) {
    Fail("{} has no word with the id {}, which the graph uses", file_.Name(), id);
  }
  return Text(id);
}

int32 &WordTable::Slot(std::string_view word) const {
  for (size_t probe = std::hash<std::string_view>()(word);; ++probe) {
    int32 &slot = index_[probe & (index_.size() - 1)];
    if (slot == kNoWord || Text(slot) == word) return slot;
  }
}

int32 WordTable::Find(std::string_view word) const {
  std::call_once(indexed_, [&] {
    index_.assign(std::bit_ceil(2 * entries_.size() + 1), kNoWord);
    for (int32 id = 0; id < Size(); ++id) {
      if (entries_[id].length > 0) Slot(Text(id)) = id;
    }
  });
  return Slot(word);
}

}  // namespace nnetkit
