#pragma once

// Replacing a file whole or not at all, and leaving nothing behind if the process is stopped.

#include <atomic>
#include <string>

#include "matrix/io/file.h"

namespace nnetkit {

/// While it lives, RemoveTemporaryFiles removes the file at this path; or the folder, if all that
/// it holds is listed too.
class TemporaryPath {
 public:
  explicit TemporaryPath(std::string path);
  TemporaryPath(const TemporaryPath &) = delete;
  ~TemporaryPath();

  const char *Get() const { return path_.c_str(); }

 private:
  std::string path_;
  std::atomic<const char *> *slot_ = nullptr;
};

/// A new file that takes the place of `path` at Commit. Until then it has no name, so that even
/// SIGKILL leaves no trace. On a file system without such files, NFS for one, it has a temporary
/// name, which the destructor or RemoveTemporaryFiles removes.
class Replacement {
 public:
  /// A link is followed, and stays a link.
  explicit Replacement(const std::string &path);
  Replacement(const Replacement &) = delete;
  ~Replacement();

  File Open();
  /// Takes the file that Open returned, once all is written.
  void Commit(File &file);

 private:
  std::string name_;
  std::string final_path_;
  TemporaryPath temporary_path_;
  pid_t owner_;
  bool replaces_ = false;  ///< There is an old file.
  bool named_ = false;
};

/// For the handler of a signal that ends the process.
void RemoveTemporaryFiles();

}  // namespace nnetkit
