#include "matrix/io/table.h"

#include <unistd.h>

#include <unordered_map>

#include "matrix/io/table-readers.h"
#include "matrix/io/table-values.h"

namespace nnetkit {
namespace {

/// Where entries go: an archive and perhaps its index, or the files that an existing scp names.
class TableSink {
 public:
  TableSink(const std::string &wspecifier, Compression compression)
      : specifier_(Specifier::ForWriting(wspecifier)),
        name_(wspecifier),
        compression_(compression) {
    if (specifier_.archive.empty()) {
      for (ScriptLine &line : ReadScript(specifier_.script)) {
        locations_.emplace(std::move(line.key), std::move(line.location));
      }
      return;
    }
    RefuseClaimed(specifier_.script);
    const std::optional<FilePlace> place = LocateFile(specifier_.archive);
    if (!specifier_.script.empty() && place && place == LocateFile(specifier_.script)) {
      Fail("{}: the archive and its index are the same file", name_);
    }
    const Output::Mode mode = specifier_.flush ? Output::kInPlace : Output::kAtomic;
    archive_.emplace(specifier_.archive, mode);
    if (!specifier_.script.empty()) index_.emplace(specifier_.script, mode);
  }

  Encoding GetEncoding() const { return {!specifier_.text, compression_}; }

  void Write(const std::string &key, const std::function<void(Output &)> &write_value) {
    if (getpid() != owner_) Fail("{}: a forked process needs a writer of its own", name_);
    InContext(name_, [&] { CheckWord(key, "key"); });
    InContext("entry " + key, [&] {
      archive_ ? WriteToArchive(*archive_, key, write_value) : WriteToOwnFile(key, write_value);
    });
  }

  void Flush() {
    if (archive_) archive_->Flush();
    if (index_) index_->Flush();
  }

  void Close() {
    Flush();  // So that neither file is replaced if the other cannot be written.
    if (archive_) archive_->Close();
    if (index_) index_->Close();
  }

 private:
  void WriteToArchive(Output &archive, const std::string &key,
                      const std::function<void(Output &)> &write_value) {
    archive.Write(key + ' ');
    const int64 offset = archive.Position();
    write_value(archive);
    // The next program in a pipeline can start on a whole entry at once.
    const bool piped = specifier_.archive == "-" || specifier_.archive.starts_with('|');
    if (specifier_.flush || piped) archive.Flush();
    if (!index_) return;
    index_->Write(fmt::format("{} {}:{}\n", key, specifier_.archive, offset));
    if (specifier_.flush) index_->Flush();
  }

  void WriteToOwnFile(const std::string &key, const std::function<void(Output &)> &write_value) {
    const auto location = locations_.find(key);
    if (location == locations_.end()) {
      if (specifier_.permissive) return;
      Fail("{} names no file for it", name_);
    }
    if (!location->second.starts_with('|') && InputName(location->second).offset > 0) {
      Fail("cannot write into the archive at {}; use ark,scp:FILE.ark,FILE.scp", location->second);
    }
    Output output(location->second);
    write_value(output);
    output.Close();
  }

  Specifier specifier_;
  std::string name_;
  Compression compression_;
  pid_t owner_ = getpid();
  std::optional<Output> archive_;
  std::optional<Output> index_;
  std::unordered_map<std::string, std::string> locations_;
};

}  // namespace

template <class T>
struct TableWriter<T>::State : TableSink {
  using TableSink::TableSink;
};

template <class T>
TableWriter<T>::TableWriter(const std::string &wspecifier, Compression compression)
    : state_(std::make_unique<State>(wspecifier, compression)) {}

template <class T>
TableWriter<T>::~TableWriter() = default;

template <class T>
void TableWriter<T>::Write(const std::string &key, TableView<T> value) {
  state_->Write(key, [&](Output &output) { WriteValue(output, state_->GetEncoding(), value); });
}

template <class T>
void TableWriter<T>::Flush() {
  state_->Flush();
}

template <class T>
void TableWriter<T>::Close() {
  state_->Close();
}

#define NNETKIT_INSTANTIATE_TABLES(T)   \
  template class SequentialReader<T>;   \
  template class RandomAccessReader<T>; \
  template class IndexedTable<T>;       \
  template class TableWriter<T>

NNETKIT_INSTANTIATE_TABLES(Matrix);
NNETKIT_INSTANTIATE_TABLES(Vector);
NNETKIT_INSTANTIATE_TABLES(int32);
NNETKIT_INSTANTIATE_TABLES(float);
NNETKIT_INSTANTIATE_TABLES(std::string);
NNETKIT_INSTANTIATE_TABLES(std::vector<int32>);
NNETKIT_INSTANTIATE_TABLES(Posterior);
template class SequentialReader<Array>;
template class TableWriter<ArrayView>;

}  // namespace nnetkit
