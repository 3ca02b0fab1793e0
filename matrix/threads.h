#pragma once

// The one pool of threads: its size, and the loops that run on it. The child of a fork starts a
// pool of its own.

#include <functional>
#include <optional>
#include <string>

#include "matrix/view.h"

namespace nnetkit {

/// The cores of the process's affinity mask, but no more than its CPU quota.
int32 UsableCores();

/// In cores, rounded up: the tightest quota of the process's control group and of those above it,
/// under cgroup v1 or v2. `root` goes before "/proc" and "/sys".
std::optional<int64> CpuQuota(const std::string &root = "");

/// Threads that work on a ParallelFor, its caller included. 0 sets the cores that the process may
/// use, which is also the default.
void SetNumThreads(int32 count);
int32 NumThreads();

/// What a thread computes with, where that is not the process's default. The tasks of a ParallelFor
/// have the settings of its caller.
struct ThreadSettings {
  int32 num_threads = 0;         ///< If positive, it overrides SetNumThreads.
  const void *device = nullptr;  ///< See cudamatrix/active-device.h.
};

/// Gives the calling thread these settings for as long as it lives.
class ThreadScope {
 public:
  explicit ThreadScope(ThreadSettings settings);
  ThreadScope(const ThreadScope &) = delete;
  ThreadScope &operator=(const ThreadScope &) = delete;
  ~ThreadScope();

  static const ThreadSettings &Current();

 private:
  ThreadSettings outer_;
};

/// Calls task(i) for each i in [0, count), and returns when all have ended. Tasks start in order.
/// The first exception cancels those not yet started, and is rethrown.
///
/// Loops may nest, and any number of threads may run loops at once. The caller works on its own
/// loop, and idle threads join whichever loop is open. So a loop over utterances keeps each thread
/// on its own, and threads that find no utterance left help with the others' kernels.
///
/// Denormals are flushed to zero within a task; the caller's setting is restored.
void ParallelFor(int64 count, const std::function<void(int64)> &task);

/// The last stage of a job, which writes its result.
using Delivery = std::function<void()>;
using Job = std::function<Delivery()>;

/// Reads jobs until `read` returns an empty one, runs them on `workers` threads, and delivers them
/// in order. One thread reads, and one delivers, at a time, while the others compute. A failure
/// is thrown once all that came before it has been delivered.
void RunInOrder(int workers, const std::function<Job()> &read);

}  // namespace nnetkit
