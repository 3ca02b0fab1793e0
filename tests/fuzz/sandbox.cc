#include "tests/fuzz/sandbox.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <new>

#include "matrix/io/table.h"

namespace nnetkit::fuzz {
namespace {

/// Far more than any parser needs for an input of a few kilobytes, even a gzipped one.
constexpr size_t kLargestAllocation = size_t{64} << 20U;

// libFuzzer's own calls are wrapped too, and it has threads.
thread_local bool confined = false;
thread_local size_t largest_allocation = SIZE_MAX;
std::map<std::string, int> files;

}  // namespace

Sandbox::Sandbox() {
  AllowPipes(false);
  confined = true;
  largest_allocation = kLargestAllocation;
}

Sandbox::~Sandbox() {
  confined = false;
  largest_allocation = SIZE_MAX;
  for (const auto &[name, descriptor] : files) close(descriptor);
  files.clear();
}

void Sandbox::AddFile(const std::string &name, std::string_view bytes) {
  const int descriptor = memfd_create("fuzz", MFD_CLOEXEC);
  if (write(descriptor, bytes.data(), bytes.size()) != std::ssize(bytes)) std::abort();
  files.emplace(name, descriptor);
}

void Sandbox::LimitAllocations(size_t bytes) { largest_allocation = bytes; }

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
extern "C" {

int __real_open(const char *path, int flags, ...);
void *__real_mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset);
void *__real_realloc(void *block, size_t bytes);
void *__real__Znwm(size_t bytes);

int __wrap_open(const char *path, int flags, mode_t mode) {
  if (!confined) return __real_open(path, flags, mode);
  if ((flags & O_ACCMODE) != O_RDONLY) std::abort();
  const auto file = files.find(path);
  errno = ENOENT;
  if (file == files.end()) return -1;
  return __real_open(("/proc/self/fd/" + std::to_string(file->second)).c_str(), flags);
}

int __wrap_posix_spawn() { std::abort(); }

void *__wrap_mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (bytes > largest_allocation) return MAP_FAILED;
  return __real_mmap(address, bytes, protection, flags, file, offset);
}

void *__wrap_realloc(void *block, size_t bytes) {
  return bytes > largest_allocation ? nullptr : __real_realloc(block, bytes);
}

/// operator new
void *__wrap__Znwm(size_t bytes) {
  if (bytes > largest_allocation) throw std::bad_alloc();
  return __real__Znwm(bytes);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace nnetkit::fuzz
