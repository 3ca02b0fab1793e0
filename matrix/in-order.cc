#include "matrix/in-order.h"

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <utility>

#include "matrix/threads.h"

namespace nnetkit {
namespace {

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

void RunInOrder(int workers, const std::function<Job()> &read) {
  Pipeline pipeline(read, size_t{2} * workers);
  ParallelFor(workers, [&](int64) { pipeline.Work(); });
}

}  // namespace nnetkit
