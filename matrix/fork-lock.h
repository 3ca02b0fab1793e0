#pragma once

// A lock for data that a forked child goes on using.

#include <pthread.h>

#include <mutex>

namespace nnetkit {

/// One for the whole process. A fork waits until it is free, so the child finds the data whole and
/// unlocked. Hold it briefly, and take no other lock meanwhile.
[[nodiscard]] inline std::unique_lock<std::mutex> LockAgainstFork() {
  static std::mutex mutex;
  [[maybe_unused]] static const int hooked =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return std::unique_lock(mutex);
}

}  // namespace nnetkit
