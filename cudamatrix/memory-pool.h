#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>

#include "matrix/view.h"

namespace nnetkit {

struct MemoryBlock {
  void *data = nullptr;
  size_t bytes = 0;
  /// The source's own: tells when the work that was queued on the block has ended.
  void *fence = nullptr;
};

/// Where a pool gets its blocks.
class MemorySource {
 public:
  virtual ~MemorySource() = default;

  /// As in "out of GPU memory".
  virtual std::string Name() const = 0;
  /// Aligned to 64 or more. Its data is null if there is no room.
  virtual MemoryBlock Obtain(size_t bytes) = 0;
  virtual void Release(const MemoryBlock &block) noexcept = 0;

  // A GPU may still be working on a block that the host has freed. The thread that freed it may
  // use it again at once, since its kernels run in order; others only when it is idle.

  virtual void MarkFreed(const MemoryBlock & /*block*/) noexcept {}
  virtual bool IsIdle(const MemoryBlock & /*block*/) { return true; }
};

/// Keeps freed blocks for later requests, so that work which repeats stops asking the source.
/// Any number of threads may use it.
class MemoryPool {
 public:
  explicit MemoryPool(MemorySource &source) : source_(source) {}
  MemoryPool(const MemoryPool &) = delete;
  MemoryPool &operator=(const MemoryPool &) = delete;
  ~MemoryPool() { TrimTo(0); }

  /// Throws OutOfMemory if the source has no room even when the pool keeps nothing.
  void *Allocate(size_t bytes);
  void Free(void *data) noexcept;

  std::mutex &Mutex() { return mutex_; }

 private:
  struct Spare {
    MemoryBlock block;
    std::thread::id freed_by;
    uint64 freed_at = 0;
  };
  using Spares = std::multimap<size_t, Spare>;

  Spares::iterator BestFit(size_t bytes);
  MemoryBlock Obtain(size_t bytes);
  MemoryBlock Take(Spares::iterator spare);
  void TrimTo(size_t bytes);

  MemorySource &source_;
  std::mutex mutex_;
  Spares spares_;
  std::unordered_map<void *, MemoryBlock> used_;
  size_t spare_bytes_ = 0;
  size_t used_bytes_ = 0;
  size_t peak_used_bytes_ = 0;
  uint64 clock_ = 0;
};

}  // namespace nnetkit
