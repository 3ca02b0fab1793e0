#pragma once

// The definitions of the readers in table.h, for the files that instantiate them.

#include <map>
#include <unordered_map>

#include "matrix/io/table-parts.h"
#include "matrix/io/table-source.h"
#include "matrix/io/table-values.h"
#include "matrix/io/table.h"
#include "matrix/text.h"

namespace nnetkit {

[[noreturn]] inline void FailRepeatedKey(const std::string &table, const std::string &key) {
  Fail("{}: the key {} occurs twice", table, Quoted(key));
}

template <class T>
ValueReader ReadInto(T &value) {
  return [&value](Input &input) { ReadValue(input, value); };
}

/// A TableSource whose values are of the type T.
template <class T>
class TypedSource : public TableSource {
 public:
  using TableSource::TableSource;

  /// The line's value, cut to its range. `rows` cuts it further, counting within the range.
  T Value(const ScriptLine &line, std::optional<ValuePart::Span> rows = std::nullopt) const {
    T value{};
    if (!line.range && !rows) {
      Load(line, ReadInto(value));
      return value;
    }
    const ValuePart part = {line.range, rows.value_or(ValuePart::Span())};
    std::shared_ptr<const T> whole = wholes_.Find(line.location);
    if (!whole)
      Load(line, [&](Input &input) { whole = ReadRowsOrWhole(input, line, part, value); });
    InContext(Describe(line.key), [&] {
      if (whole) value = SelectRows(*whole, part);
      KeepColumns(value, part);
    });
    return value;
  }

  bool TryValue(const ScriptLine &line, T &value) const {
    return Try([&] { value = Value(line); });
  }

 private:
  /// Null if it could read just the part's rows into `rows`.
  std::shared_ptr<const T> ReadRowsOrWhole(Input &input, const ScriptLine &line,
                                           const ValuePart &part, T &rows) const {
    if (auto bytes = CutRows(input, part, std::is_same_v<T, std::vector<int32>>)) {
      Input cut = Input::FromBytes(std::move(*bytes));
      ReadValue(cut, rows);
      return nullptr;
    }
    const int64 start = input.Position();
    const auto whole = std::make_shared<T>();
    ReadValue(input, *whole);
    const int64 stored_bytes = input.Position() - start;
    if (start == 0) input.Close();  // What a command gave is not kept if the command then fails.
    wholes_.Add(line.location, whole, stored_bytes);
    return whole;
  }

  mutable WholeValues<T> wholes_;
};

template <class T>
struct SequentialReader<T>::State {
  State(const std::string &rspecifier, Shard shard) : source(rspecifier), shard(shard) {}

  TypedSource<T> source;
  Shard shard;
  int64 position = 0;
};

template <class T>
SequentialReader<T>::SequentialReader(const std::string &rspecifier, Shard shard)
    : state_(std::make_unique<State>(rspecifier, shard)) {
  if (shard.index < 1 || shard.index > shard.count) {
    Fail("there is no shard {} of {}", shard.index, shard.count);
  }
}

template <class T>
SequentialReader<T>::~SequentialReader() = default;

template <class T>
std::optional<TableEntry<T>> SequentialReader<T>::Next() {
  auto &[source, shard, position] = *state_;
  TableEntry<T> entry{};
  const ValueReader read = ReadInto(entry.value);
  while (!source.IsScript() && source.ReadNext(entry.key, read)) {
    if (shard.Contains(position++)) return entry;
  }
  while (source.IsScript() && position < std::ssize(source.Lines())) {
    const ScriptLine &line = source.Lines()[position];
    entry.key = line.key;
    if (shard.Contains(position++) && source.TryValue(line, entry.value)) return entry;
  }
  return std::nullopt;
}

template <class T>
std::optional<int64> SequentialReader<T>::Size() const {
  const auto &[source, shard, position] = *state_;
  if (!source.IsScript()) return std::nullopt;
  return (std::ssize(source.Lines()) + shard.count - shard.index) / shard.count;
}

template <class T>
struct RandomAccessReader<T>::State {
  explicit State(const std::string &rspecifier) : source(rspecifier) {
    for (const ScriptLine &line : source.Lines()) {
      if (!lines.emplace(line.key, &line).second) FailRepeatedKey(rspecifier, line.key);
    }
  }

  void LoadFromScript(const std::string &key) {
    values.clear();
    const auto line = lines.find(key);
    T value{};
    if (line != lines.end() && source.TryValue(*line->second, value)) {
      values.emplace(key, std::move(value));
    }
  }

  void ReadArchiveUpTo(const std::string &key) {
    const Specifier &options = source.Options();
    if (options.called_sorted && key < last_request) {
      Fail("{}: {} is requested after {}, against the option cs", source.Name(), Quoted(key),
           Quoted(last_request));
    }
    if (options.once) values.erase(last_request);
    if (options.called_sorted) values.erase(values.begin(), values.lower_bound(key));
    // A file of small values is read whole, so that a second entry for a key is not overlooked.
    constexpr bool kSmall =
        std::is_scalar_v<T> || std::is_same_v<T, std::string> || std::is_same_v<T, Vector>;
    const bool to_the_end = kSmall && !options.sorted && !options.called_sorted && !options.once &&
                            source.IsPlainArchive();
    while (to_the_end || (!values.contains(key) && !(options.sorted && last_read >= key))) {
      TableEntry<T> entry{};
      if (!source.ReadNext(entry.key, ReadInto(entry.value))) return;
      if (entry.key == last_read || values.contains(entry.key))
        FailRepeatedKey(source.Name(), entry.key);
      if (options.sorted && entry.key < last_read) {
        Fail("{}: {} follows {}, against the option s; sort with LC_ALL=C", source.Name(),
             Quoted(entry.key), Quoted(last_read));
      }
      last_read = entry.key;
      if (!options.called_sorted || entry.key >= key) {
        values.emplace(std::move(entry.key), std::move(entry.value));
      }
    }
  }

  TypedSource<T> source;
  std::unordered_map<std::string_view, const ScriptLine *> lines;
  std::map<std::string, T> values;
  std::string last_request;
  std::string last_read;
};

template <class T>
RandomAccessReader<T>::RandomAccessReader(const std::string &rspecifier)
    : state_(std::make_unique<State>(rspecifier)) {}

template <class T>
RandomAccessReader<T>::~RandomAccessReader() = default;

template <class T>
const T *RandomAccessReader<T>::Find(const std::string &key) {
  if (key != state_->last_request) {
    state_->source.IsScript() ? state_->LoadFromScript(key) : state_->ReadArchiveUpTo(key);
    state_->last_request = key;
  }
  const auto found = state_->values.find(key);
  return found == state_->values.end() ? nullptr : &found->second;
}

template <class T>
const T &RandomAccessReader<T>::Value(const std::string &key) {
  const T *value = Find(key);
  if (value == nullptr) Fail("{} has no entry {}", state_->source.Name(), Quoted(key));
  return *value;
}

template <class T>
struct IndexedTable<T>::State {
  void NumberKeys() {
    for (const ScriptLine &line : lines) numbers.emplace(line.key, &line - lines.data());
  }

  std::string name;
  std::optional<TypedSource<T>> source;
  std::vector<ScriptLine> lines;
  std::unordered_map<std::string_view, int64> numbers;
  std::vector<T> values;  ///< Empty if the lines have locations.
};

template <class T>
IndexedTable<T>::IndexedTable(const std::string &rspecifier) : state_(std::make_unique<State>()) {
  state_->name = rspecifier;
  TypedSource<T> &source = state_->source.emplace(rspecifier);
  T value{};
  for (const ScriptLine &line : source.Lines()) {
    if (!source.Options().permissive || source.TryValue(line, value)) state_->lines.push_back(line);
  }
  for (std::string key; !source.IsScript() && source.ReadNext(key, ReadInto(value));) {
    const std::optional<std::string> location = source.LastLocation();
    state_->lines.push_back({key, location.value_or("")});
    if (!location) state_->values.push_back(std::exchange(value, {}));
  }
  state_->NumberKeys();
}

template <class T>
IndexedTable<T>::IndexedTable(std::string name, std::vector<TableEntry<T>> entries)
    : state_(std::make_unique<State>()) {
  state_->name = std::move(name);
  for (TableEntry<T> &entry : entries) {
    state_->lines.push_back({std::move(entry.key)});
    state_->values.push_back(std::move(entry.value));
  }
  state_->NumberKeys();
}

template <class T>
IndexedTable<T>::IndexedTable(IndexedTable &&) noexcept = default;

template <class T>
IndexedTable<T>::~IndexedTable() = default;

template <class T>
const std::string &IndexedTable<T>::Name() const {
  return state_->name;
}

template <class T>
int64 IndexedTable<T>::Size() const {
  return std::ssize(state_->lines);
}

template <class T>
const std::string &IndexedTable<T>::Key(int64 index) const {
  return state_->lines.at(index).key;
}

template <class T>
std::optional<int64> IndexedTable<T>::Find(const std::string &key) const {
  const auto found = state_->numbers.find(key);
  return found == state_->numbers.end() ? std::nullopt : std::optional(found->second);
}

template <class T>
void IndexedTable<T>::RequireUniqueKeys() const {
  for (int64 index = 0; index < Size(); ++index) {
    if (Find(Key(index)) != index) FailRepeatedKey(Name(), Key(index));
  }
}

template <class T>
T IndexedTable<T>::Load(int64 index) const {
  if (!state_->values.empty()) return state_->values.at(index);
  return state_->source->Value(state_->lines.at(index));
}

template <class T>
T IndexedTable<T>::LoadRows(int64 index, int32 first, int32 count) const {
  const ValuePart::Span rows = {first, count};
  if (!state_->values.empty()) return SelectRows(state_->values.at(index), {.window = rows});
  return state_->source->Value(state_->lines.at(index), rows);
}

}  // namespace nnetkit
