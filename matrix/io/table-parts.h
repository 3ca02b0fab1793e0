#pragma once

// Reads some rows or columns of a table's value, in time that does not grow with the whole value.

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/matrix.h"

namespace nnetkit {

/// Which rows and columns of a value are wanted. The elements of a list count as its rows.
struct ValuePart {
  struct Span {
    int32 first = 0;
    int32 count = INT32_MAX;
  };

  /// Both throw if `range` does not fit.
  Span Rows(int32 num_rows) const;
  Span Columns(int32 num_cols) const;

  /// An scp entry's: "0:9", "0:9,3:5" or ":,3:5", with both ends included.
  std::optional<std::string> range;
  /// Counted within the range, and clipped to it.
  Span window;
};

Matrix SelectRows(const Matrix &whole, const ValuePart &part);
void KeepColumns(Matrix &value, const ValuePart &part);

template <class Element>
std::vector<Element> SelectRows(const std::vector<Element> &whole, const ValuePart &part) {
  const auto [first, count] = part.Rows(static_cast<int32>(whole.size()));
  return {whole.begin() + first, whole.begin() + first + count};
}

template <class T>
T SelectRows(const T &, const ValuePart &) {
  Fail("only matrices and vectors take a range");
}

template <class T>
void KeepColumns(T &, const ValuePart &part) {
  if (part.range && part.range->find(',') != std::string::npos) {
    Fail("only a matrix takes a range of columns");
  }
}

/// The wanted rows of the value at `input`, as the bytes of a value of their own. Nothing, unless
/// it is binary, whole, in a plain file, and of rows of one size: a matrix, a vector or, if
/// `integers`, a list of them. Consumes nothing.
std::optional<std::string> CutRows(Input &input, const ValuePart &part, bool integers);

/// The values that CutRows cannot cut, so that each is read at most twice however many parts are
/// taken. It holds the latest, and any long one that was wanted again after it had gone.
template <class T>
class WholeValues {
 public:
  std::shared_ptr<const T> Find(const std::string &location) {
    const std::lock_guard lock(mutex_);
    if (location == latest_location_) return latest_;
    const auto found = long_ones_.find(location);
    return found == long_ones_.end() ? nullptr : found->second;
  }

  void Add(const std::string &location, std::shared_ptr<const T> value, int64 stored_bytes) {
    constexpr int64 kLongBytes = 1 << 16;
    const std::lock_guard lock(mutex_);
    if (stored_bytes >= kLongBytes) {
      const auto [entry, is_first_time] = long_ones_.try_emplace(location);
      if (!is_first_time) entry->second = value;
    }
    latest_location_ = location;
    latest_ = std::move(value);
  }

 private:
  std::mutex mutex_;
  std::string latest_location_;
  std::shared_ptr<const T> latest_;
  std::map<std::string, std::shared_ptr<const T>> long_ones_;
};

}  // namespace nnetkit
