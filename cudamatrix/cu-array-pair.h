#pragma once

// Small results that leave the device together.

#include <algorithm>
#include <utility>
#include <vector>

#include "cudamatrix/cu-matrix.h"

namespace nnetkit {

/// Two arrays in one buffer, so that the host gets both by one copy, and waits only once.
template <class A, class B>
class CuArrayPair {
  static_assert(sizeof(A) % alignof(B) == 0);

 public:
  /// The elements are undefined.
  CuArrayPair(int64 first_size, int64 second_size)
      : first_size_(first_size),
        second_size_(second_size),
        bytes_(first_size * sizeof(A) + second_size * sizeof(B)) {}

  CuSpan<A> First() { return {reinterpret_cast<A *>(bytes_.View().data), first_size_}; }
  CuSpan<B> Second() { return {reinterpret_cast<B *>(First().data + first_size_), second_size_}; }

  std::pair<std::vector<A>, std::vector<B>> ToHost() const {
    const std::vector<std::byte> host = bytes_.ToHost();
    std::vector<A> first(first_size_);
    std::vector<B> second(second_size_);
    const auto middle = host.begin() + first_size_ * sizeof(A);
    std::copy(host.begin(), middle, std::as_writable_bytes(std::span(first)).begin());
    std::copy(middle, host.end(), std::as_writable_bytes(std::span(second)).begin());
    return {std::move(first), std::move(second)};
  }

 private:
  int64 first_size_;
  int64 second_size_;
  CuArray<std::byte> bytes_;
};

/// A matrix of one column.
inline CuView AsColumn(CuVectorView values) {
  return {values.data, static_cast<int32>(values.size), 1, 1};
}

}  // namespace nnetkit
