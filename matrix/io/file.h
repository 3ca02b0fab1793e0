#pragma once

// What Input and Output need of the operating system: descriptors, commands and file identities.

#include <sys/types.h>

#include <array>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "matrix/view.h"

namespace nnetkit {

/// The permissions of a new file, before the umask.
inline constexpr int32 kCreateMode = 0666;

/// Throws "`action` `name`: " and the text of errno.
[[noreturn]] void FailSystem(std::string_view action, std::string_view name);

/// An open file or standard stream, or our end of a pipe to a shell command.
///
/// The child of a fork may go on reading a regular file, from a position of its own. Any other use
/// there throws, and the child holds no pipe open.
class File {
 public:
  enum Direction { kRead, kWrite };

  static File Standard(Direction direction);
  static File Command(const std::string &command, Direction direction);
  /// Takes the result of open(2), and throws if that failed.
  File(int descriptor, std::string name);
  File(File &&other) noexcept;
  ~File();

  int Descriptor() const { return descriptor_; }
  bool IsCommand() const { return child_ != 0; }
  /// Whether this process is the child of a fork, and its parent opened the file.
  bool IsInherited() const;
  /// Known for a regular file only.
  std::optional<int64> Size() const;

  /// Waits for at least one byte. At the end, returns 0, or throws if the command failed.
  size_t ReadSome(char *data, size_t size);
  void Seek(int64 position) { position_ = position; }
  /// Reads exactly `size` bytes of a regular file, and leaves its position alone.
  void ReadAt(int64 position, char *data, size_t size) const;
  /// A reader that has gone is an error, never a signal.
  void Write(std::string_view bytes);
  /// Throws if data was lost or the command failed.
  void Close();

 private:
  /// Closes the descriptor, and returns what close(2) does.
  int Release();
  /// The command's exit status, or -1 if its shell was killed.
  int WaitForCommand();

  int descriptor_;
  std::string name_;
  pid_t owner_;
  std::optional<int64> position_;  ///< Of the next read, in a regular file.
  pid_t child_ = 0;
  std::unique_ptr<File> status_;  ///< A pipe from the command's shell.
};

/// The end to read and the end to write.
std::array<File, 2> NewPipe(const std::string &name);

/// Starts the program words[0], found on PATH, with each of `descriptors` under the number that it
/// is paired with. Returns the child; or 0, with the cause in errno.
pid_t Spawn(std::vector<std::string> words, const std::vector<std::pair<int, int>> &descriptors);

/// The path of a name such as "file://odd%20", which is only ever a file. Nothing for other names.
std::optional<std::string> PathOfFileUrl(std::string_view name);

/// With its final slash; empty for a bare name.
std::string FolderOf(const std::string &path);

/// Unlike realpath, this also follows a link to a file that does not exist yet.
std::string FollowLinks(std::string path);

/// Whether `path` names a descriptor that is already open, as /dev/stdout and /proc/self/fd/3 do.
bool NamesDescriptor(std::string_view path);

/// The device and inode, which are the same under every name of a file.
using FileId = std::pair<uint64, uint64>;

/// Nothing unless `path` is a regular file.
std::optional<FileId> IdentifyFile(const std::string &path);

/// What all names of one file have in common: its own identity or, until it exists, its folder's
/// and its name there. Nothing for a terminal or /dev/null, which many outputs may share.
using FilePlace = std::pair<FileId, std::string>;
std::optional<FilePlace> LocateFile(const std::string &path);

/// Files that this process reads or will write. While a claim lives, no Output opens one of its
/// inputs, and no claim takes one of its outputs as an input, so a clash shows before the work.
class FileClaim {
 public:
  FileClaim();
  FileClaim(const FileClaim &) = delete;
  ~FileClaim();

  void AddInput(const std::string &path);
  void AddOutput(const std::string &path);

 private:
  friend void RefuseClaimed(const std::string &path);

  std::set<FileId> inputs_;
  std::vector<std::string> outputs_;  // Not identities, which change when a file is replaced.
};

/// Throws if `path` is an input of some FileClaim.
void RefuseClaimed(const std::string &path);

}  // namespace nnetkit
