#include "tests/stand-in/machine.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit::stand_in {

std::string Setting(const std::string &name, const std::string &otherwise) {
  const char *value = std::getenv(("STAND_IN_" + name).c_str());
  return value != nullptr ? value : otherwise;
}

void Require(bool holds, std::string_view rule) {
  if (holds) return;
  std::fputs(fmt::format("the stand-in GPU was misused: {}\n", rule).c_str(), stderr);
  std::abort();
}

void *Machine::Allocate(size_t bytes, Memory kind) {
  const bool on_device = kind == Memory::kDevice;
  if (on_device && bytes > FreeBytes()) {
    Note("refuse", "device", bytes);
    return nullptr;
  }
  void *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  blocks_[static_cast<char *>(data)] = {bytes, kind};
  Note("allocate", on_device ? "device" : "pinned", bytes);
  if (!on_device) return data;
  if (computes_) std::memset(data, 0xff, bytes);
  mprotect(data, bytes, PROT_NONE);
  used_ += bytes;
  return data;
}

void Machine::Free(void *data, Memory kind) {
  const auto block = blocks_.find(static_cast<char *>(data));
  Require(block != blocks_.end() && block->second.kind == kind, "it did not allocate that");
  for (Stream &stream : streams_) Wait({&stream, stream.End()});
  const size_t bytes = block->second.bytes;
  Note("free", kind == Memory::kDevice ? "device" : "pinned", bytes);
  if (kind == Memory::kDevice) used_ -= bytes;
  munmap(data, bytes);
  blocks_.erase(block);
}

Machine::Memory Machine::KindOf(const void *data, size_t bytes) const {
  const char *first = static_cast<const char *>(data);
  const auto after = blocks_.upper_bound(first);
  if (after == blocks_.begin()) return Memory::kOther;
  const auto &[start, block] = *std::prev(after);
  return first + bytes <= start + block.bytes ? block.kind : Memory::kOther;
}

void Machine::StopAtMark(std::span<const float> uploaded) {
  if (!computes_ || std::ranges::find(uploaded, mark_) == uploaded.end()) return;
  for (Stream &stream : streams_) Wait({&stream, stream.End()});
  computes_ = false;
}

void Machine::Launch(Stream &stream, std::function<void()> work) const {
  stream.pending.push_back(computes_ ? std::move(work) : [] {});
}

void Machine::Wait(Event event) {
  if (event.Reached()) return;
  Note("wait");
  if (computes_) Protect(PROT_READ | PROT_WRITE);
  RunUpTo(event);
  if (computes_) Protect(PROT_NONE);
}

void Machine::RunUpTo(Event event) {
  for (; !event.Reached(); ++event.stream->done) {
    event.stream->pending.front()();
    event.stream->pending.pop_front();
  }
}

void Machine::Protect(int protection) const {
  for (const auto &[data, block] : blocks_) {
    if (block.kind == Memory::kDevice) mprotect(const_cast<char *>(data), block.bytes, protection);
  }
}

void Machine::Note(std::string_view what, std::string_view detail, size_t bytes) {
  static const std::string path = Setting("LOG");
  if (path.empty()) return;
  if (log_ < 0) log_ = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  const std::string line = fmt::format("{} {} {}\n", what, bytes, detail);
  Require(write(log_, line.data(), line.size()) == std::ssize(line), "its log cannot be written");
}

Machine &Call::TheMachine() {
  static auto *const machine = new Machine;
  // As the real runtime does, it shuts down before the objects that were made before its first use.
  [[maybe_unused]] static const int registered = std::atexit([] {
    const std::scoped_lock lock(machine->mutex_);
    machine->shut_down_ = true;
  });
  return *machine;
}

Call::Call(std::string_view name) {
  if (machine_.shut_down_) Require(false, fmt::format("{} came after its shutdown", name));
  static const auto *const fault = new std::string(Setting("FAIL"));
  const std::vector<std::string_view> parts = Split(*fault, ":");
  if (parts.empty() || parts[0] != name) return;
  Require(parts.size() == 3, "STAND_IN_FAIL must be FUNCTION:WHICH-CALL:STATUS");
  const int64 number = ++machine_.calls_;
  if (parts[1] == "all" || Parse<int64>(parts[1]) == number) fault_ = Parse<int32>(parts[2]);
}

}  // namespace nnetkit::stand_in
