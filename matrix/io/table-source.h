#pragma once

// The part of reading a table that does not depend on the type of its values.

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "matrix/exception.h"
#include "matrix/io/file.h"
#include "matrix/io/input.h"
#include "matrix/io/specifier.h"

namespace nnetkit {

/// "key location" or "key location[range]".
struct ScriptLine {
  std::string key;
  std::string location;
  std::optional<std::string> range;
};

std::vector<ScriptLine> ReadScript(const std::string &rxfilename);

using ValueReader = std::function<void(Input &)>;

/// Opens locations, for any thread, keeping the last file open for the next entry in the same
/// archive.
class LocationCache {
 public:
  void Load(const ScriptLine &line, const ValueReader &read);

 private:
  /// Does not seek. The archive is out of the cache while in use, so a failed read leaves nothing.
  std::unique_ptr<Input> OpenArchive(InputName name);

  std::mutex mutex_;
  std::unique_ptr<Input> input_;
  std::string path_;
  /// For each gzipped archive met; null until it is read out of order.
  std::map<std::string, std::shared_ptr<GzipIndex>> gzip_indexes_;
};

/// An open archive, or the lines of an scp.
class TableSource {
 public:
  explicit TableSource(const std::string &rspecifier);

  const Specifier &Options() const { return specifier_; }
  const std::string &Name() const { return name_; }
  bool IsScript() const { return !archive_; }
  bool IsPlainArchive() const { return archive_ && archive_->IsPlainFile(); }

  const std::vector<ScriptLine> &Lines() const { return lines_; }
  /// Throws if the entry cannot be read. Any thread may call it.
  void Load(const ScriptLine &line, const ValueReader &read) const;
  /// Runs `load`, of one entry of an scp. With the option p, a failure warns and returns false.
  bool Try(const std::function<void()> &load) const;
  /// What goes before a message about this entry.
  std::string Describe(const std::string &key) const;

  /// Reads the archive's next entry. False at its end or, with the option p, at any damage.
  bool ReadNext(std::string &key, const ValueReader &read);
  /// Where the last value began, if the archive can be read from there again.
  std::optional<std::string> LastLocation() const;

 private:
  /// Throws `error`, unless the option p allows `consequence`.
  void Tolerate(const Error &error, std::string_view consequence) const;

  Specifier specifier_;
  std::string name_;
  FileClaim claim_;
  std::vector<ScriptLine> lines_;
  mutable LocationCache cache_;
  std::unique_ptr<Input> archive_;
  bool ended_ = false;
  std::string last_key_;
  int64 last_offset_ = 0;
};

/// Adds the file behind `rxfilename`, if there is one.
void ClaimInput(FileClaim &claim, std::string_view rxfilename);

}  // namespace nnetkit
