#include "matrix/io/file.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <mutex>
#include <system_error>

#include "matrix/error.h"
#include "matrix/io/table.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

std::atomic<bool> pipes_allowed = true;

template <class Call>
auto Retrying(const Call &call) {
  while (true) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

sigset_t OnlySigpipe() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  return signals;
}

/// write(2), but the SIGPIPE that it may raise is swallowed, whatever the host's handler is.
ssize_t WriteWithoutSignal(int descriptor, std::string_view bytes) {
  const sigset_t sigpipe = OnlySigpipe();
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
  const ssize_t written = write(descriptor, bytes.data(), bytes.size());
  const int error = errno;
  const timespec at_once{};
  if (written != std::ssize(bytes)) sigtimedwait(&sigpipe, nullptr, &at_once);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = error;
  return written;
}

/// Starts a shell with `descriptor` as its stream number `stream`. Returns an errno value.
int SpawnShell(std::string command, int descriptor, int stream, pid_t &child) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, descriptor, stream);
  // Pipelines end by SIGPIPE, so they must not inherit a host's choice to ignore it.
  const sigset_t sigpipe = OnlySigpipe();
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &sigpipe);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  std::string shell = "/bin/sh", flag = "-c";
  const std::array<char *, 4> arguments = {shell.data(), flag.data(), command.data(), nullptr};
  const int error =
      posix_spawn(&child, shell.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

struct Claims {
  std::mutex mutex;
  std::set<const ReadClaim *> reads;
  std::set<const WriteClaim *> writes;
};

Claims &TheClaims() {
  static Claims claims;
  return claims;
}

[[noreturn]] void FailOverwrite(const std::string &path) {
  Fail("will not overwrite {}: it is also an input", path);
}

}  // namespace

void FailSystem(std::string_view action, std::string_view name) {
  Fail("{} {}: {}", action, name, std::generic_category().message(errno));
}

void AllowPipes(bool allow) { pipes_allowed = allow; }

File File::Standard(Direction direction) {
  const bool read = direction == kRead;
  return {fcntl(read ? STDIN_FILENO : STDOUT_FILENO, F_DUPFD_CLOEXEC, 3),
          read ? "standard input" : "standard output"};
}

File File::Command(const std::string &command, Direction direction) {
  const std::string name = "the command " + Quoted(command);
  if (!pipes_allowed) Fail("{} is not run, since --allow-pipes is false", name);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailSystem("cannot start", name);
  const bool read = direction == kRead;
  File ours(ends[read ? 0 : 1], name);
  const File theirs(ends[read ? 1 : 0], name);
  errno = SpawnShell(command, theirs.descriptor_, read ? STDOUT_FILENO : STDIN_FILENO, ours.child_);
  if (errno != 0) FailSystem("cannot start", name);
  return ours;
}

File::File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {
  if (descriptor < 0) FailSystem("cannot open", name_);
  // In the place of a standard stream that was closed, the file would get that stream's messages.
  if (descriptor > STDERR_FILENO) return;
  descriptor_ = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(descriptor);
  if (descriptor_ < 0) FailSystem("cannot open", name_);
}

File::File(File &&other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      name_(std::move(other.name_)),
      child_(std::exchange(other.child_, 0)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
  WaitForCommand();
}

std::optional<int64> File::Size() const {
  struct stat info {};
  if (fstat(descriptor_, &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return info.st_size;
}

size_t File::ReadSome(char *data, size_t size) {
  if (descriptor_ < 0) return 0;
  const ssize_t count = Retrying([&] { return read(descriptor_, data, size); });
  if (count < 0) FailSystem("cannot read", name_);
  if (count == 0 && IsCommand()) Close();
  return count;
}

void File::Seek(int64 position) {
  if (lseek(descriptor_, position, SEEK_SET) < 0) FailSystem("cannot seek in", name_);
}

void File::ReadAt(int64 position, char *data, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count = Retrying([&] {
      return pread(descriptor_, data + done, size - done, position + static_cast<int64>(done));
    });
    if (count < 0) FailSystem("cannot read", name_);
    if (count == 0) Fail("the file was cut short while in use");
    done += count;
  }
}

void File::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = Retrying([&] { return WriteWithoutSignal(descriptor_, bytes); });
    if (written < 0 && errno == EPIPE && IsCommand()) {
      Close();
      Fail("{} ended before it had read all of its input", name_);
    }
    if (written < 0) FailSystem("cannot write", name_);
    bytes.remove_prefix(written);
  }
}

void File::Close() {
  if (descriptor_ < 0) return;
  if (close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) {
    FailSystem("cannot finish", name_);
  }
  const int status = WaitForCommand();
  if (WIFSIGNALED(status)) Fail("{} failed: it was killed by signal {}", name_, WTERMSIG(status));
  if (status != 0) Fail("{} failed with status {}", name_, WEXITSTATUS(status));
}

int File::WaitForCommand() {
  int status = 0;
  if (child_ != 0) Retrying([&] { return waitpid(child_, &status, 0); });
  child_ = 0;
  return status;
}

std::string FolderOf(const std::string &path) { return path.substr(0, path.rfind('/') + 1); }

std::string FollowLinks(std::string path) {
  constexpr int kMostLinks = 40;
  std::string target(PATH_MAX, '\0');
  for (int i = 0; i < kMostLinks; ++i) {
    const ssize_t size = readlink(path.c_str(), target.data(), target.size());
    if (size < 0) break;
    path = (target[0] == '/' ? "" : FolderOf(path)) + target.substr(0, size);
  }
  return path;
}

std::optional<FileId> IdentifyFile(const std::string &path) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return FileId(info.st_dev, info.st_ino);
}

ReadClaim::ReadClaim() {
  const std::lock_guard lock(TheClaims().mutex);
  TheClaims().reads.insert(this);
}

ReadClaim::~ReadClaim() {
  const std::lock_guard lock(TheClaims().mutex);
  TheClaims().reads.erase(this);
}

void ReadClaim::Add(const std::string &path) {
  if (WriteClaim::Covers(path)) FailOverwrite(path);
  const std::optional<FileId> file = IdentifyFile(path);
  const std::lock_guard lock(TheClaims().mutex);
  if (file) files_.insert(*file);
}

bool ReadClaim::Covers(const std::string &path) {
  const std::optional<FileId> file = IdentifyFile(path);
  const std::lock_guard lock(TheClaims().mutex);
  return file && std::ranges::any_of(TheClaims().reads, [&](const ReadClaim *claim) {
           return claim->files_.contains(*file);
         });
}

WriteClaim::WriteClaim() {
  const std::lock_guard lock(TheClaims().mutex);
  TheClaims().writes.insert(this);
}

WriteClaim::~WriteClaim() {
  const std::lock_guard lock(TheClaims().mutex);
  TheClaims().writes.erase(this);
}

void WriteClaim::Add(const std::string &path) {
  RefuseClaimed(path);
  // A file that does not exist yet can be no input.
  if (!IdentifyFile(path)) return;
  const std::lock_guard lock(TheClaims().mutex);
  paths_.push_back(path);
}

bool WriteClaim::Covers(const std::string &path) {
  const std::lock_guard lock(TheClaims().mutex);
  for (const WriteClaim *claim : TheClaims().writes) {
    for (const std::string &output : claim->paths_) {
      const std::optional<FileId> file = IdentifyFile(output);
      if (file && file == IdentifyFile(path)) return true;
    }
  }
  return false;
}

void RefuseClaimed(const std::string &path) {
  if (ReadClaim::Covers(path)) FailOverwrite(path);
}

}  // namespace nnetkit
