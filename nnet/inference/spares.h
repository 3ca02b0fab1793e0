#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace nnetkit {

/// Objects that serve one thread at a time, and are worth keeping from one call to the next.
/// No thread ever waits for another here, so a fork at any moment is harmless.
template <class T>
class Spares {
 public:
  /// Calls `work` with a spare, or else with a new T(arguments...).
  template <class Work, class... Arguments>
  auto With(const Work &work, const Arguments &...arguments) const {
    std::unique_ptr<T> own;
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock && !spares_.empty()) {
      own = std::move(spares_.back());
      spares_.pop_back();
    }
    if (own == nullptr) own = std::make_unique<T>(arguments...);
    auto result = work(*own);
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock)
      spares_.push_back(std::move(own));
    return result;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<T>> spares_;
};

}  // namespace nnetkit
