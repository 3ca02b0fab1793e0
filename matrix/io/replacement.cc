#include "matrix/io/replacement.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <random>
#include <utility>

#include "matrix/error.h"

namespace nnetkit {
namespace {

/// Leaves room for the suffix, within the longest name that file systems allow.
constexpr size_t kLongestStem = 200;

/// The temporary paths in use. A signal handler can take no lock, so this is a fixed array.
std::array<std::atomic<const char *>, 256> temporary_paths;

std::string PathOf(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

}  // namespace

TemporaryPath::TemporaryPath(std::string path) : path_(std::move(path)) {
  for (std::atomic<const char *> &slot : temporary_paths) {
    const char *vacant = nullptr;
    if (!slot.compare_exchange_strong(vacant, path_.c_str())) continue;
    slot_ = &slot;
    break;
  }
}

TemporaryPath::~TemporaryPath() {
  if (slot_ != nullptr) *slot_ = nullptr;
}

Replacement::Replacement(const std::string &path)
    : name_(path),
      final_path_(FollowLinks(path)),
      temporary_path_(fmt::format(
          "{}.{:08x}.tmp", final_path_.substr(0, FolderOf(final_path_).size() + kLongestStem),
          std::random_device()())),
      owner_(getpid()) {}

Replacement::~Replacement() {
  if (named_ && getpid() == owner_) unlink(temporary_path_.Get());
}

File Replacement::Open() {
  struct stat old {};
  replaces_ = stat(final_path_.c_str(), &old) == 0;
  // A rename would replace even a file that its owner has write-protected.
  if (replaces_ && access(final_path_.c_str(), W_OK) != 0) FailSystem("cannot open", name_);
  const std::string folder = FolderOf(final_path_) + ".";
  const bool can_link = access("/proc/self/fd", X_OK) == 0;
  int descriptor =
      can_link ? open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kCreateMode) : -1;
  if (descriptor < 0) {
    descriptor = open(temporary_path_.Get(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kCreateMode);
    named_ = descriptor >= 0;
  }
  File file(descriptor, name_);
  if (replaces_) fchmod(file.Descriptor(), old.st_mode & ACCESSPERMS);
  return file;
}

void Replacement::Commit(File &file) {
  // After a power cut, the name must not lead to unwritten data where there was a whole file.
  if (replaces_ && fsync(file.Descriptor()) != 0) FailSystem("cannot write", name_);
  // A link cannot replace a file, so the new one has the temporary name for an instant.
  if (!named_ && linkat(AT_FDCWD, PathOf(file.Descriptor()).c_str(), AT_FDCWD,
                        temporary_path_.Get(), AT_SYMLINK_FOLLOW) != 0) {
    FailSystem("cannot write", name_);
  }
  named_ = true;
  file.Close();
  if (std::rename(temporary_path_.Get(), final_path_.c_str()) != 0) {
    FailSystem("cannot replace", name_);
  }
  named_ = false;
}

void RemoveTemporaryFiles() {
  // A folder goes once it is empty, which may be in a later pass.
  for (bool removed = true; std::exchange(removed, false);) {
    for (const char *path : temporary_paths)
      removed |= path != nullptr && (unlink(path) == 0 || rmdir(path) == 0);
  }
}

}  // namespace nnetkit
