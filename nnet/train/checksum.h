#pragma once

// A hash that tells one run's inputs from another's.

#include <zlib.h>

#include <span>

#include "matrix/matrix.h"

namespace nnetkit {

/// A CRC-32, so that it is the same in every release.
struct Checksum {
  /// A string or a vector, of values without padding.
  void Add(const auto &values) {
    const std::span bytes = std::as_bytes(std::span(values));
    if (!bytes.empty())
      value = crc32_z(value, reinterpret_cast<const Bytef *>(bytes.data()), bytes.size());
  }
  void Add(const Matrix &matrix) { Add(std::span(matrix.View().data, matrix.View().Size())); }

  uint64 value = 0;
};

}  // namespace nnetkit
