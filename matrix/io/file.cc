#include "matrix/io/file.h"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <climits>
#include <csignal>
#include <mutex>
#include <system_error>

#include "matrix/error.h"
#include "matrix/interruption.h"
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

/// As Retrying, for a read or write that may wait for ever, unless the host wants it to stop.
template <class Call>
auto Interruptibly(const Call &call) {
  bool after_signal = false;
  return Retrying([&] {
    Interruption::Check(std::exchange(after_signal, true));
    return call();
  });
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

/// What this process has open or claimed.
struct Registry {
  std::recursive_mutex mutex;
  std::set<int> pipes;
  std::set<const FileClaim *> claims;
};

Registry &TheRegistry();

/// A pipe ends only when every process has closed it, so the child of a fork closes its copies.
void AfterForkInChild() {
  Registry &registry = TheRegistry();
  new (&registry.mutex) std::recursive_mutex;
  for (const int descriptor : std::exchange(registry.pipes, {})) close(descriptor);
}

Registry &TheRegistry() {
  static Registry &registry = *new Registry;  // Other threads may use it at exit.
  [[maybe_unused]] static const int hooked = pthread_atfork(
      [] { registry.mutex.lock(); }, [] { registry.mutex.unlock(); }, AfterForkInChild);
  return registry;
}

[[noreturn]] void FailInherited(const std::string &name) {
  Fail("{} was opened before the fork; a forked process needs a reader or writer of its own", name);
}

[[noreturn]] void FailOverwrite(const std::string &path) {
  Fail("will not overwrite {}: it is also an input", path);
}

}  // namespace

void FailSystem(std::string_view action, std::string_view name) {
  Fail("{} {}: {}", action, name, std::generic_category().message(errno));
}

void AllowPipes(bool allow) { pipes_allowed = allow; }

std::array<File, 2> NewPipe(const std::string &name) {
  const std::lock_guard lock(TheRegistry().mutex);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailSystem("cannot start", name);
  return {File(ends[0], name), File(ends[1], name)};
}

pid_t Spawn(std::vector<std::string> words, const std::vector<std::pair<int, int>> &descriptors) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto &[ours, theirs] : descriptors)
    posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  // A pipeline needs SIGPIPE and SIGCHLD, so it must not inherit a host's choice to ignore them.
  sigset_t signals = OnlySigpipe();
  sigaddset(&signals, SIGCHLD);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  std::vector<char *> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string &word) { return word.data(); });
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  return error == 0 ? child : 0;
}

File File::Standard(Direction direction) {
  const bool read = direction == kRead;
  return {fcntl(read ? STDIN_FILENO : STDOUT_FILENO, F_DUPFD_CLOEXEC, 3),
          read ? "standard input" : "standard output"};
}

File File::Command(const std::string &command, Direction direction) {
  const std::string name = "the command " + Quoted(command);
  if (!pipes_allowed) Fail("{} is not run, since --allow-pipes is false", name);
  const bool read = direction == kRead;
  std::array<File, 2> data = NewPipe(name);
  std::array<File, 2> status = NewPipe(name);
  File ours = std::move(data[read ? 0 : 1]);
  // The shell prints the exit status: waitpid cannot tell it to a host that ignores SIGCHLD, or
  // that reaps all its children.
  constexpr int kStatusStream = 9;
  const auto script = fmt::format(R"((eval "shift; $1") {0}>&-; echo $? >&{0})", kStatusStream);
  ours.child_ = Spawn({"/bin/sh", "-c", script, "/bin/sh", command},
                      {{data[read ? 1 : 0].descriptor_, read ? STDOUT_FILENO : STDIN_FILENO},
                       {status[1].descriptor_, kStatusStream}});
  if (ours.child_ == 0) FailSystem("cannot start", name);
  ours.status_ = std::make_unique<File>(std::move(status[0]));
  return ours;
}

File::File(int descriptor, std::string name)
    : descriptor_(descriptor), name_(std::move(name)), owner_(getpid()) {
  if (descriptor < 0) FailSystem("cannot open", name_);
  // In the place of a standard stream that was closed, the file would get that stream's messages.
  if (descriptor <= STDERR_FILENO) {
    descriptor_ = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    if (descriptor_ < 0) FailSystem("cannot open", name_);
  }
  if (Size()) {
    position_ = lseek(descriptor_, 0, SEEK_CUR);
  } else {
    const std::lock_guard lock(TheRegistry().mutex);
    TheRegistry().pipes.insert(descriptor_);
  }
}

File::File(File &&other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      name_(std::move(other.name_)),
      owner_(other.owner_),
      position_(other.position_),
      child_(std::exchange(other.child_, 0)),
      status_(std::move(other.status_)) {}

File::~File() {
  Release();
  WaitForCommand();
}

bool File::IsInherited() const { return getpid() != owner_; }

int File::Release() {
  const int descriptor = std::exchange(descriptor_, -1);
  if (descriptor < 0) return 0;
  if (position_) return close(descriptor);
  if (IsInherited()) return 0;  // The fork closed it.
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().pipes.erase(descriptor);
  return close(descriptor);
}

std::optional<int64> File::Size() const {
  struct stat info {};
  if (fstat(descriptor_, &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return info.st_size;
}

size_t File::ReadSome(char *data, size_t size) {
  if (descriptor_ < 0) return 0;
  if (!position_ && IsInherited()) FailInherited(name_);
  const ssize_t count = Interruptibly([&] {
    return position_ ? pread(descriptor_, data, size, *position_) : read(descriptor_, data, size);
  });
  if (count < 0) FailSystem("cannot read", name_);
  if (position_) *position_ += count;
  if (count == 0 && IsCommand()) Close();
  return count;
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
  if (IsInherited()) FailInherited(name_);
  while (!bytes.empty()) {
    const ssize_t written = Interruptibly([&] { return WriteWithoutSignal(descriptor_, bytes); });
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
  if (Release() != 0 && errno != EINTR) FailSystem("cannot finish", name_);
  constexpr int kSignalled = 128;  // A shell adds this to the number of a fatal signal.
  const int status = WaitForCommand();
  if (status < 0) Fail("{} failed: it was killed by a signal", name_);
  if (status > kSignalled && status < kSignalled + NSIG) {
    Fail("{} failed with status {}, as when killed by signal {}", name_, status,
         status - kSignalled);
  }
  if (status != 0) Fail("{} failed with status {}", name_, status);
}

int File::WaitForCommand() {
  const pid_t shell = std::exchange(child_, 0);
  if (shell == 0 || IsInherited()) return 0;
  std::array<char, 8> text{};
  Retrying([&] { return read(status_->descriptor_, text.data(), text.size()); });
  status_.reset();
  Retrying([&] { return waitpid(shell, nullptr, 0); });
  int status = -1;
  std::from_chars(text.data(), text.data() + text.size(), status);
  return status;
}

bool NamesDescriptor(std::string_view path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/");
}

std::optional<std::string> PathOfFileUrl(std::string_view name) {
  constexpr std::string_view kScheme = "file://";
  if (!name.starts_with(kScheme)) return std::nullopt;
  std::string path;
  for (size_t i = kScheme.size(); i < name.size(); ++i) {
    auto byte = static_cast<uint8>(name[i]);
    if (byte == '%') {
      const std::string_view digits = name.substr(i + 1, 2);
      const char *end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
      if (end - digits.data() != 2 || byte == 0) Fail("{} is not a file's URL", Quoted(name));
      i += 2;
    }
    path += static_cast<char>(byte);
  }
  return path;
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

std::optional<FilePlace> LocateFile(const std::string &path) {
  struct stat info {};
  if (stat(path.c_str(), &info) == 0) {
    if (S_ISCHR(info.st_mode) || S_ISSOCK(info.st_mode)) return std::nullopt;
    return FilePlace({info.st_dev, info.st_ino}, "");
  }
  const std::string target = FollowLinks(path), folder = FolderOf(target);
  if (stat((folder + ".").c_str(), &info) != 0) return std::nullopt;
  return FilePlace({info.st_dev, info.st_ino}, target.substr(folder.size()));
}

FileClaim::FileClaim() {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().claims.insert(this);
}

FileClaim::~FileClaim() {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().claims.erase(this);
}

void FileClaim::AddInput(const std::string &path) {
  const std::optional<FileId> file = IdentifyFile(path);
  if (!file) return;
  const std::lock_guard lock(TheRegistry().mutex);
  for (const FileClaim *claim : TheRegistry().claims) {
    if (std::ranges::count(claim->outputs_, file, IdentifyFile) > 0) FailOverwrite(path);
  }
  inputs_.insert(*file);
}

void FileClaim::AddOutput(const std::string &path) {
  RefuseClaimed(path);
  // A file that does not exist yet can be no input.
  if (!IdentifyFile(path)) return;
  const std::lock_guard lock(TheRegistry().mutex);
  outputs_.push_back(path);
}

void RefuseClaimed(const std::string &path) {
  const std::optional<FileId> file = IdentifyFile(path);
  const std::lock_guard lock(TheRegistry().mutex);
  for (const FileClaim *claim : TheRegistry().claims) {
    if (file && claim->inputs_.contains(*file)) FailOverwrite(path);
  }
}

}  // namespace nnetkit
