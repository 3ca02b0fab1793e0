#pragma once

// Lets a host program stop a long call, as Python must on Ctrl-C. ParallelFor asks before each
// task, and a File when a signal breaks into a read or a write.

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>

namespace nnetkit {

/// Not an Error, so that nothing takes it for bad input that may be skipped.
class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("the call was interrupted") {}
};

/// While it lives, the work of the thread that made it can be stopped, on whichever threads it
/// runs.
class Interruption {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  /// `wanted` is called on this thread, once in each interval, and may be null.
  explicit Interruption(int (*wanted)());
  Interruption(const Interruption &) = delete;
  ~Interruption() { Current() = outer_; }

  /// The Interruption that governs this thread's work, or null.
  static Interruption *&Current();

  /// On the thread that made the current one, asks whether to stop.
  static void Poll(bool at_once = false);
  /// Polls, and throws Interrupted if the current work is to stop.
  static void Check(bool at_once = false);

 private:
  int (*wanted_)();
  Interruption *outer_;
  std::thread::id owner_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point due_ = std::chrono::steady_clock::now() + kInterval;
  std::atomic<bool> stopped_ = false;
};

}  // namespace nnetkit
