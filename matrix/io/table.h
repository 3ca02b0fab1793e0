#pragma once

// Kaldi's tables: keyed values in an archive (ark:FILE), or listed in a script file (scp:FILE).
// T is Matrix, Vector, int32, float, std::string (one word), std::vector<int32> or Posterior.
// Errors name the table and the key. Open readers before writers: while a reader lives, its files,
// and the files that its scp names, are refused as outputs.

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "matrix/matrix.h"

namespace nnetkit {

/// Whether "command |" and "| command" may be run, wherever a file is named, in the whole process.
/// At first they may. A program that opens tables of other people's making should forbid it.
void AllowPipes(bool allow);

/// For each frame, pairs of a class and its weight.
using Posterior = std::vector<std::vector<std::pair<int32, BaseFloat>>>;

/// Every count-th entry of a table, starting with the index-th. The first is 1.
struct Shard {
  int32 index = 1;
  int32 count = 1;

  bool Contains(int64 position) const { return position % count == index - 1; }
};

template <class T>
struct TableEntry {
  std::string key;
  T value;
};

/// Reads entries in order, one in memory at a time:  while (auto entry = reader.Next()) ...
template <class T>
class SequentialReader {
 public:
  explicit SequentialReader(const std::string &rspecifier, Shard shard = {});
  ~SequentialReader();

  /// Nothing at the end. A command that fails is an error.
  std::optional<TableEntry<T>> Next();

  /// The number of entries in the shard, which only an scp tells beforehand.
  std::optional<int64> Size() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Looks up entries by key. An archive's entries stay in memory once read, unless the options
/// `s,cs` (both the archive and the requests are sorted) or `o` (each is requested once) say not
/// to.
template <class T>
class RandomAccessReader {
 public:
  explicit RandomAccessReader(const std::string &rspecifier);
  ~RandomAccessReader();

  /// Null if there is no such entry. The value lasts until another key is requested.
  const T *Find(const std::string &key);
  /// As Find, but throws if there is none.
  const T &Value(const std::string &key);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Loads entries by number, in any order and from any thread. Only an archive that comes from a
/// command, standard input or gzip is held in memory.
template <class T>
class IndexedTable {
 public:
  explicit IndexedTable(const std::string &rspecifier);
  /// A table in memory. `name` is for messages.
  IndexedTable(std::string name, std::vector<TableEntry<T>> entries);
  IndexedTable(IndexedTable &&) noexcept;
  ~IndexedTable();

  const std::string &Name() const;
  int64 Size() const;
  const std::string &Key(int64 index) const;
  /// The number of the first entry with this key.
  std::optional<int64> Find(const std::string &key) const;
  /// Throws, naming the key, if one occurs twice.
  void RequireUniqueKeys() const;
  T Load(int64 index) const;
  /// The rows [first, first + count) of a matrix or list, as far as it has them. Of a binary matrix
  /// in a file, no other row is read.
  T LoadRows(int64 index, int32 first, int32 count) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Numbered as Kaldi's --compression-method.
enum class Compression {
  kNone = 0,
  kAutomatic = 1,      ///< kSpeechFeature above 8 rows, else kTwoByte.
  kSpeechFeature = 2,  ///< CM: a byte a value, on a scale fitted to each column's quartiles.
  kTwoByte = 3,        ///< CM2, from the least value to the greatest.
  kInt16 = 4,          ///< CM2, from -32768 to 32767.
  kOneByte = 5,        ///< CM3, from the least value to the greatest.
  kUint8 = 6,          ///< CM3, from 0 to 255.
  kZeroToOne = 7,      ///< CM3, from 0 to 1.
};

/// What a TableWriter<T> takes: a view, where T has one.
template <class T>
using TableView =
    std::conditional_t<std::is_same_v<T, Matrix>, ConstMatrixView,
                       std::conditional_t<std::is_same_v<T, Vector>, ConstVectorView, const T &>>;

template <class T>
class TableWriter {
 public:
  /// Only matrices are compressed, and only in binary.
  explicit TableWriter(const std::string &wspecifier, Compression compression = Compression::kNone);
  ~TableWriter();

  void Write(const std::string &key, TableView<T> value);
  /// Writes what is buffered. A program with several tables flushes all before it closes any, so
  /// that a full disk replaces none.
  void Flush();
  /// Must be called: a full disk or a failed command may show only now. Until it succeeds, the
  /// files keep their old contents, unless the option `f` asks to write them in place.
  void Close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nnetkit
