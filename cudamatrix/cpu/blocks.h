#pragma once

// How kernels share their work among threads.

#include <algorithm>
#include <functional>

#include "matrix/threads.h"

namespace nnetkit::cpu {

/// Cuts [0, count) into consecutive blocks. The cuts depend on the sizes alone, so results do not
/// depend on the number of threads.
class Blocks {
 public:
  /// `cost` is the work for one item, in elements moved.
  Blocks(int64 count, int64 cost, int64 max_blocks = 256)
      : count_(count),
        length_(std::max({int64{1}, kCostWorthAThread / std::max<int64>(cost, 1),
                          DivideUp(count, max_blocks)})) {}

  int64 Size() const { return DivideUp(count_, length_); }

  /// Calls body(block, begin, end) for each, in parallel.
  template <class Body>
  void Run(const Body &body) const {
    const auto task = [&](int64 i) { body(i, i * length_, std::min(count_, (i + 1) * length_)); };
    ParallelFor(Size(), std::cref(task));
  }

 private:
  /// A few microseconds: several times what it takes to hand a task to a spinning thread.
  static constexpr int64 kCostWorthAThread = 1 << 16;

  int64 count_;
  int64 length_;
};

}  // namespace nnetkit::cpu
