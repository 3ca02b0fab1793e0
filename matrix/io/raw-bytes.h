#pragma once

// Values as they lie in memory, which is how Kaldi's binary files hold them.

#include <bit>
#include <vector>

#include "matrix/io/input.h"
#include "matrix/io/output.h"

namespace nnetkit {

static_assert(std::endian::native == std::endian::little);

template <class T>
T ReadRaw(Input &input) {
  T value;
  input.Read(&value, sizeof value);
  return value;
}

template <class T>
void WriteRaw(Output &output, const T *values, size_t count = 1) {
  output.Write({reinterpret_cast<const char *>(values), count * sizeof(T)});
}

/// Calls `read_up_to(n)` with growing n until n is `count`. The count comes from the file, so each
/// n is at most twice what has already arrived, unless the file is known to hold it all.
template <class ReadUpTo>
void ReadInSteps(Input &input, uint64 count, uint64 item_size, const ReadUpTo &read_up_to) {
  constexpr uint64 kFirstBytes = 1 << 22;
  uint64 next = input.Holds(count * item_size) ? count : kFirstBytes / item_size + 1;
  for (; next < count; next *= 2) read_up_to(next);
  read_up_to(count);
}

template <class T>
std::vector<T> ReadRawArray(Input &input, uint64 count) {
  std::vector<T> values;
  ReadInSteps(input, count, sizeof(T), [&](uint64 size) {
    const size_t done = values.size();
    values.resize(size);
    input.Read(values.data() + done, (size - done) * sizeof(T));
  });
  return values;
}

}  // namespace nnetkit
