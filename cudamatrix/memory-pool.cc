// Chooses which spare block serves a request, and when spares are released.

#include "cudamatrix/memory-pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "cudamatrix/device.h"

namespace nnetkit {
namespace {

/// A block serves requests down to this fraction of its size.
constexpr size_t kLoosestFit = 2;
/// Spare blocks of this many bytes in all are always kept.
constexpr size_t kSpareAllowance = size_t{16} << 20U;
/// Where releasing stalls the device, spares pile up to this many times the usual allowance.
constexpr size_t kStallingAllowances = 4;
constexpr size_t kBeyondAnyDevice = size_t{1} << 56U;

/// Rounds up by 1 / `sizes_per_doubling` at most, so that batches of similar sizes ask for equal
/// blocks.
size_t BlockSize(size_t bytes, size_t sizes_per_doubling) {
  const size_t granule = std::max<size_t>(std::bit_floor(bytes) / sizes_per_doubling, 256);
  return DivideUp(bytes, granule) * granule;
}

}  // namespace

void *MemoryPool::Allocate(size_t bytes) {
  bytes = bytes < kBeyondAnyDevice ? BlockSize(bytes, source_.ReleaseStalls() ? 4 : 16) : bytes;
  const std::scoped_lock lock(mutex_);
  const auto spare = BestFit(bytes);
  const MemoryBlock block = spare == spares_.end() ? Obtain(bytes) : Take(spare);
  used_.emplace(block.data, block);
  used_bytes_ += block.bytes;
  peak_used_bytes_ = std::max(peak_used_bytes_, used_bytes_);
  return block.data;
}

void MemoryPool::Free(void *data) noexcept {
  const std::scoped_lock lock(mutex_);
  MemoryBlock block = used_.extract(data).mapped();
  source_.MarkFreed(block);
  // The block goes ahead of spares of the same size, since it is the likeliest to be in a cache.
  spares_.emplace_hint(spares_.lower_bound(block.bytes), block.bytes, Spare{block, ++clock_});
  used_bytes_ -= block.bytes;
  spare_bytes_ += block.bytes;
}

void MemoryPool::ReleaseSpares() {
  const std::scoped_lock lock(mutex_);
  TrimTo(0);
}

/// The smallest fitting block that is ready, or else the smallest fitting one. Waiting for a block
/// costs some overlap of two threads' work, but a new one for each that is busy would have no
/// bound.
MemoryPool::Spares::iterator MemoryPool::BestFit(size_t bytes) {
  const auto least = spares_.lower_bound(bytes);
  auto spare = least;
  for (; spare != spares_.end() && spare->first / kLoosestFit <= bytes; ++spare) {
    if (source_.IsReady(spare->second.block)) return spare;
  }
  if (spare == least) return spares_.end();
  source_.Await(least->second.block);
  return least;
}

void MemoryPool::ReleaseSurplus(size_t wanted) {
  const size_t allowance = peak_used_bytes_ + kSpareAllowance;
  if (source_.ReleaseStalls()) {
    if (spare_bytes_ > kStallingAllowances * allowance) TrimTo(allowance);
    return;
  }
  // The new block can do the work of the next smaller spare, so growing batches leave no trail.
  if (auto smaller = spares_.lower_bound(wanted); smaller != spares_.begin()) {
    if ((--smaller)->first >= wanted / kLoosestFit) source_.Release(Take(smaller));
  }
  TrimTo(allowance);
}

MemoryBlock MemoryPool::Obtain(size_t bytes) {
  ReleaseSurplus(bytes);
  const auto attempt = [&] {
    return bytes < kBeyondAnyDevice ? source_.Obtain(bytes) : MemoryBlock{};
  };
  MemoryBlock block = attempt();
  if (block.data == nullptr) {
    TrimTo(0);
    block = attempt();
  }
  if (block.data == nullptr) {
    throw OutOfMemory(fmt::format("out of {} memory: {} MiB are in use, and {} MiB more are needed",
                                  source_.Name(), used_bytes_ >> 20U, DivideUp(bytes, 1 << 20)));
  }
  return block;
}

MemoryBlock MemoryPool::Take(Spares::iterator spare) {
  spare_bytes_ -= spare->first;
  return spares_.extract(spare).mapped().block;
}

void MemoryPool::TrimTo(size_t bytes) {
  const auto age = [](const Spares::value_type &spare) { return spare.second.freed_at; };
  while (spare_bytes_ > bytes) source_.Release(Take(std::ranges::min_element(spares_, {}, age)));
}

}  // namespace nnetkit
