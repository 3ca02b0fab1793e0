#include "matrix/threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "matrix/interruption.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace nnetkit {
namespace {

/// A group without a quota gives "max" in version 2, and -1 in version 1.
std::optional<int64> QuotaOf(const std::string &group) {
  int64 quota = 0;
  int64 period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(DivideUp(quota, period)) : std::nullopt;
}

#if defined(__x86_64__)
constexpr uint32 kFlushDenormals = 0x8040;  // Flush-to-zero and denormals-are-zero.
uint32 FloatMode() { return _mm_getcsr(); }
void SetFloatMode(uint32 mode) { _mm_setcsr(mode); }
void Pause() { _mm_pause(); }
#elif defined(__aarch64__)
constexpr uint32 kFlushDenormals = 1U << 24U;
uint32 FloatMode() {
  uint64 mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void SetFloatMode(uint32 mode) { asm volatile("msr fpcr, %0" : : "r"(uint64{mode})); }
void Pause() { asm volatile("yield"); }
#else
constexpr uint32 kFlushDenormals = 0;
uint32 FloatMode() { return 0; }
void SetFloatMode(uint32 /*mode*/) {}
void Pause() {}
#endif

class DenormalsFlushed {
 public:
  DenormalsFlushed() {
    if (Changes()) SetFloatMode(saved_ | kFlushDenormals);
  }
  DenormalsFlushed(const DenormalsFlushed &) = delete;
  DenormalsFlushed &operator=(const DenormalsFlushed &) = delete;
  ~DenormalsFlushed() {
    if (Changes()) SetFloatMode(saved_);
  }

 private:
  bool Changes() const { return (saved_ & kFlushDenormals) != kFlushDenormals; }

  uint32 saved_ = FloatMode();
};

thread_local ThreadSettings own_settings;

struct Loop {
  const std::function<void(int64)> &task;
  int64 count = 0;
  ThreadSettings settings = own_settings;
  Interruption *interruption = Interruption::Current();
  int32 most_helpers = static_cast<int32>(std::min<int64>(count, NumThreads())) - 1;
  std::atomic<int64> next = 0;
  std::atomic<int32> helpers = 0;
  // Guarded by the pool's mutex.
  uint64 serial = 0;
  std::exception_ptr error;
};

class Pool {
 public:
  explicit Pool(int32 size) : size_(size) {}
  Pool(const Pool &) = delete;
  Pool &operator=(const Pool &) = delete;

  int32 Size() const { return size_; }

  void Resize(int32 size) {
    if (size_.exchange(size) > size) StopWorkers();
  }

  void Run(Loop &loop) {
    Open(loop);
    Work(loop, [] { return false; });
    {
      const std::scoped_lock lock(mutex_);
      std::erase(open_, &loop);
    }
    // An earlier loop may be one that encloses this one, and its tasks may wait for ours.
    HelpUntil(loop.serial, [&] { return loop.helpers == 0; });
    if (loop.error) std::rethrow_exception(loop.error);
  }

 private:
  /// Longer than the gaps between the kernels of a network, and than waking a sleeper takes.
  static constexpr std::chrono::microseconds kSpin{50};

  void Open(Loop &loop) {
    const std::scoped_lock lock(mutex_);
    loop.serial = ++last_serial_;
    open_.push_back(&loop);
    int64 wanted = 0;
    for (const Loop *other : open_) wanted += other->most_helpers;
    StartWorkers(std::min<int64>(wanted, std::max(size_.load(), loop.settings.num_threads) - 1));
    Announce();
  }

  void StartWorkers(int64 count) {
    try {
      while (std::ssize(workers_) < count) {
        workers_.emplace_back([this, generation = generation_.load()] {
          const DenormalsFlushed flushed;
          HelpUntil(0, [&] { return generation_ != generation; });
        });
      }
    } catch (const std::system_error &) {
      size_ = static_cast<int32>(workers_.size()) + 1;  // The system allows no more.
    }
  }

  void StopWorkers() {
    std::vector<std::thread> stopping;
    {
      const std::scoped_lock lock(mutex_);
      stopping.swap(workers_);
      ++generation_;
      Announce();
    }
    for (std::thread &worker : stopping) worker.join();
  }

  template <class Done>
  void Work(Loop &loop, const Done &done) {
    const ThreadScope scope(loop.settings);
    Interruption *const outer = std::exchange(Interruption::Current(), loop.interruption);
    try {
      for (int64 i = 0; !done() && (i = loop.next++) < loop.count;) {
        Interruption::Check();
        loop.task(i);
      }
    } catch (...) {
      loop.next = loop.count;
      const std::scoped_lock lock(mutex_);
      if (!loop.error) loop.error = std::current_exception();
    }
    Interruption::Current() = outer;
  }

  /// Works on loops whose serial number is above `after`, oldest first.
  template <class Done>
  void HelpUntil(uint64 after, const Done &done) {
    for (uint64 seen = news_; !done(); seen = news_) {
      if (Loop *loop = Join(after)) {
        Work(*loop, done);
        const std::scoped_lock lock(mutex_);
        if (--loop->helpers == 0) Announce();
      } else {
        AwaitNews(seen);
      }
    }
  }

  Loop *Join(uint64 after) {
    const std::scoped_lock lock(mutex_);
    for (Loop *loop : open_) {
      if (loop->serial <= after || loop->next >= loop->count || loop->helpers >= loop->most_helpers)
        continue;
      ++loop->helpers;
      return loop;
    }
    return nullptr;
  }

  /// Needs the mutex.
  void Announce() {
    ++news_;
    wake_.notify_all();
  }

  void AwaitNews(uint64 seen) {
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    while (std::chrono::steady_clock::now() < deadline) {
      if (news_ != seen) return;
      Pause();
    }
    Interruption::Poll();
    std::unique_lock lock(mutex_);
    const auto has_news = [&] { return news_ != seen; };
    if (Interruption::Current() == nullptr) return wake_.wait(lock, has_news);
    wake_.wait_for(lock, Interruption::kInterval, has_news);
  }

  std::atomic<int32> size_;
  std::atomic<uint64> news_ = 0;        ///< Counts the events that a waiting thread cares about.
  std::atomic<uint64> generation_ = 0;  ///< Workers of earlier generations end.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Loop *> open_;
  std::vector<std::thread> workers_;
  uint64 last_serial_ = 0;
};

Pool &ThePool() {
  // It is never destroyed, since other threads may still compute while the process exits.
  static Pool &pool = *new Pool(UsableCores());
  // A fork's child has none of the workers, and the mutex may be locked, so the old pool is left
  // as it is, and not destroyed.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { new (&pool) Pool(pool.Size()); });
  return pool;
}

class Pipeline {
 public:
  Pipeline(const std::function<Job()> &read, size_t capacity) : read_(read), capacity_(capacity) {}

  void Work() {
    for (Job job; Delivery *slot = Read(job);) {
      Delivery delivery;
      try {
        delivery = std::exchange(job, nullptr)();
      } catch (...) {
        delivery = [error = std::current_exception()] { std::rethrow_exception(error); };
      }
      Deliver(slot, std::move(delivery));
    }
  }

 private:
  /// The job's place in the queue; null at the end.
  Delivery *Read(Job &job) {
    const std::lock_guard reading(read_mutex_);
    std::unique_lock lock(mutex_);
    has_room_.wait(lock, [&] { return ended_ || queue_.size() < capacity_; });
    if (ended_) return nullptr;
    lock.unlock();
    bool is_last = true;
    try {
      job = read_();
      is_last = !job;
    } catch (...) {
      job = [error = std::current_exception()]() -> Delivery { std::rethrow_exception(error); };
    }
    lock.lock();
    ended_ = ended_ || is_last;
    return job ? &queue_.emplace_back() : nullptr;
  }

  /// The front stays in the queue, empty, while it is delivered: that keeps other threads out.
  void Deliver(Delivery *slot, Delivery delivery) {
    std::unique_lock lock(mutex_);
    *slot = std::move(delivery);
    while (!queue_.empty() && queue_.front()) {
      Delivery next = std::exchange(queue_.front(), nullptr);
      lock.unlock();
      try {
        std::exchange(next, nullptr)();
      } catch (...) {
        lock.lock();
        ended_ = true;
        has_room_.notify_all();
        throw;
      }
      lock.lock();
      queue_.pop_front();
      has_room_.notify_all();
    }
  }

  const std::function<Job()> &read_;
  size_t capacity_;
  std::mutex read_mutex_;
  std::mutex mutex_;
  std::condition_variable has_room_;
  std::deque<Delivery> queue_;
  bool ended_ = false;
};

}  // namespace

std::optional<int64> CpuQuota(const std::string &root) {
  std::optional<int64> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "number:controllers:path". Under cgroup v2 it names no controllers.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool version_1 = (',' + controllers + ',').find(",cpu,") != std::string::npos;
    if (!version_1 && !controllers.empty()) continue;
    const std::string mount = root + (version_1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup");
    // A container may have its own group at the mount, and none of the folders that `path` names.
    for (size_t end = path.size(); end != std::string::npos;
         end = end == 0 ? std::string::npos : path.rfind('/', end - 1)) {
      const std::optional<int64> quota = QuotaOf(mount + path.substr(0, end));
      if (quota && (!tightest || quota < tightest)) tightest = quota;
    }
  }
  return tightest;
}

int32 UsableCores() {
  cpu_set_t mask;
  const int64 cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                          ? CPU_COUNT(&mask)
                          : std::thread::hardware_concurrency();
  return static_cast<int32>(std::max<int64>(std::min(cores, CpuQuota().value_or(cores)), 1));
}

ThreadScope::ThreadScope(ThreadSettings settings) : outer_(std::exchange(own_settings, settings)) {}
ThreadScope::~ThreadScope() { own_settings = outer_; }
const ThreadSettings &ThreadScope::Current() { return own_settings; }

void SetNumThreads(int32 count) { ThePool().Resize(count > 0 ? count : UsableCores()); }

int32 NumThreads() {
  return own_settings.num_threads > 0 ? own_settings.num_threads : ThePool().Size();
}

void ParallelFor(int64 count, const std::function<void(int64)> &task) {
  const DenormalsFlushed flushed;
  if (count <= 1 || NumThreads() == 1) {
    for (int64 i = 0; i < count; ++i) {
      Interruption::Check();
      task(i);
    }
    return;
  }
  Loop loop{.task = task, .count = count};
  ThePool().Run(loop);
}

void RunInOrder(int workers, const std::function<Job()> &read) {
  Pipeline pipeline(read, size_t{2} * workers);
  ParallelFor(workers, [&](int64) { pipeline.Work(); });
}

}  // namespace nnetkit
