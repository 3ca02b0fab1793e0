#pragma once

// A pool of host or device memory.

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

#include "matrix/view.h"

namespace nnetkit {

struct MemoryBlock {
  void *data = nullptr;
  size_t bytes = 0;
  /// For the MemorySource alone: where work on the block was last queued, and what tells when it
  /// has ended.
  void *queue = nullptr;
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

  /// Whether Release waits for all of the device's work, so that it should be rare.
  virtual bool ReleaseStalls() const { return false; }

  // A GPU may still be working on a block that the host has freed.

  virtual void MarkFreed(MemoryBlock & /*block*/) noexcept {}
  /// Whether the calling thread's work can use a freed block without waiting for another's.
  virtual bool IsReady(const MemoryBlock & /*block*/) { return true; }
  /// Makes the calling thread's later work wait until the block is idle. The host goes on.
  virtual void Await(const MemoryBlock & /*block*/) {}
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
  void ReleaseSpares();

  std::mutex &Mutex() { return mutex_; }

 private:
  struct Spare {
    MemoryBlock block;
    uint64 freed_at = 0;
  };
  using Spares = std::multimap<size_t, Spare>;

  Spares::iterator BestFit(size_t bytes);
  void ReleaseSurplus(size_t wanted);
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
