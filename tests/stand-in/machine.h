#pragma once

// A test double for a machine with GPUs. runtime.cc and cublas.cc give it NVIDIA's interfaces, so
// that the host code of cudamatrix/cuda runs on it unchanged. Device memory starts as NaN, and the
// host cannot read it. Products are in float32, whatever is asked. The environment can set:
//
//   STAND_IN_LOG=FILE                 adds a line for each launch, copy, wait, allocation and free
//   STAND_IN_FAIL=FUNCTION:N:STATUS   that function's N-th call, or `all`, only returns the status
//   STAND_IN_STOP=VALUE               after an upload of that float, only counts the work
//   STAND_IN_MIB, STAND_IN_GPUS       the memory of a GPU (81920), and the number of GPUs (1)
//   STAND_IN_EXCLUSIVE=FOLDER         exclusive mode, among the processes that name that folder
//   STAND_IN_CUBLAS                   the major version that is installed (13)

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "matrix/view.h"

namespace nnetkit::stand_in {

/// The environment variable STAND_IN_`name`.
std::string Setting(const std::string &name, const std::string &otherwise = "");

/// For what NVIDIA's libraries leave undefined: ends the process if `holds` is false.
void Require(bool holds, std::string_view rule);

/// Work runs only when something waits for it, so a missing wait gives a wrong result.
struct Stream {
  int64 End() const { return done + std::ssize(pending); }

  std::deque<std::function<void()>> pending;
  int64 done = 0;
};

/// A place in a stream.
struct Event {
  bool Reached() const { return stream == nullptr || stream->done >= position; }

  Stream *stream = nullptr;
  int64 position = 0;
};

class Machine {
 public:
  enum class Memory { kOther, kPinned, kDevice };

  /// Null if there is no room. Device memory starts as NaN, and only queued work can touch it.
  void *Allocate(size_t bytes, Memory kind);
  /// Waits for all streams, as CUDA does.
  void Free(void *data, Memory kind);
  /// kOther unless the bytes lie within one allocation.
  Memory KindOf(const void *data, size_t bytes) const;
  size_t FreeBytes() const { return capacity_ - used_; }
  size_t Capacity() const { return capacity_; }

  bool Computes() const { return computes_; }
  /// Stops computing if `uploaded` holds STAND_IN_STOP. So a tool can pass its check of the GPU on
  /// a sample, and then go quickly through features that hold the value.
  void StopAtMark(std::span<const float> uploaded);

  Stream *NewStream() { return &streams_.emplace_back(); }
  /// Queues work, unless computing has stopped.
  void Launch(Stream &stream, std::function<void()> work) const;
  void Wait(Event event);
  /// As Wait, from within the work of another stream.
  static void RunUpTo(Event event);

  /// Adds a line to the file STAND_IN_LOG.
  void Note(std::string_view what, std::string_view detail = "", size_t bytes = 0);

 private:
  friend class Call;

  struct Block {
    size_t bytes;
    Memory kind;
  };

  void Protect(int protection) const;

  std::mutex mutex_;
  bool shut_down_ = false;
  int64 calls_ = 0;  ///< Of the function that STAND_IN_FAIL names.
  std::map<const char *, Block> blocks_;
  std::deque<Stream> streams_;
  bool computes_ = true;
  const float mark_ = std::stof(Setting("STOP", "nan"));
  const size_t capacity_ = std::stoull(Setting("MIB", "81920")) << 20U;
  size_t used_ = 0;
  int log_ = -1;
};

/// One call of the runtime or of cuBLAS. It has the machine to itself while it lives.
class Call {
 public:
  explicit Call(std::string_view name);

  /// The status that STAND_IN_FAIL gives this call, which should then do nothing.
  std::optional<int> Fault() const { return fault_; }
  Machine *operator->() const { return &machine_; }

 private:
  static Machine &TheMachine();

  Machine &machine_ = TheMachine();
  std::scoped_lock<std::mutex> lock_{machine_.mutex_};
  std::optional<int> fault_;
};

}  // namespace nnetkit::stand_in
