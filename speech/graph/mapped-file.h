#pragma once

// Files that are mapped into memory, and checked views of the unaligned values inside them.

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>

#include "matrix/view.h"

namespace nnetkit {

/// A read-only mapping, whose pages all processes share. Copies share it too.
class MappedFile {
 public:
  explicit MappedFile(const std::string &path);
  /// Bytes in memory that stand for the file `name`.
  MappedFile(std::string name, std::string bytes);

  const std::string &Name() const { return name_; }
  std::string_view Bytes() const { return bytes_; }
  /// Takes the pages of `part` out of the process's resident size. They can still be read.
  void Release(std::string_view part) const;

 private:
  std::string name_;
  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
  bool mapped_ = false;
};

/// `size` values, `stride` bytes apart, at any alignment.
template <class T>
struct MappedArray {
  const char *data = nullptr;
  int64 size = 0;
  int64 stride = sizeof(T);

  T operator[](int64 i) const {
    T value;
    std::memcpy(&value, data + i * stride, sizeof value);
    return value;
  }
  MappedArray Range(int64 first, int64 count) const {
    return {data + first * stride, count, stride};
  }
  /// Hints that the first few cache lines are soon read.
  void Prefetch() const {
    constexpr int64 kLine = 64, kMostBytes = 8 * kLine;
    const int64 bytes = std::min(size * stride, kMostBytes);
    for (int64 at = 0; at < bytes; at += kLine) __builtin_prefetch(data + at);
    __builtin_prefetch(data + bytes);
  }
  /// The member that lies `offset` bytes into each value.
  template <class Member>
  MappedArray<Member> Column(size_t offset) const {
    return {data + offset, size, stride};
  }
};

/// Reads a mapped file from its start. Errors give the cause alone.
class ByteReader {
 public:
  explicit ByteReader(const MappedFile &file) : all_(file.Bytes()), rest_(all_) {}

  template <class T>
  MappedArray<T> ReadArray(int64 count) {
    if (static_cast<uint64>(count) > rest_.size() / sizeof(T)) FailCutShort();
    const MappedArray<T> array = {rest_.data(), count};
    rest_.remove_prefix(count * sizeof(T));
    return array;
  }
  template <class T>
  T Read() {
    return ReadArray<T>(1)[0];
  }
  std::string_view ReadBytes(int64 count) {
    return {ReadArray<char>(count).data, static_cast<size_t>(count)};
  }
  /// OpenFst's form: an int32 length, and the bytes.
  std::string_view ReadString() { return ReadBytes(Read<int32>()); }
  /// Skips to the next multiple of `bytes` from the start of the file.
  void Align(int64 bytes) { ReadBytes((bytes - Position() % bytes) % bytes); }

  int64 Position() const { return rest_.data() - all_.data(); }
  std::string_view Rest() const { return rest_; }
  std::string_view Since(int64 position) const {
    return all_.substr(position, Position() - position);
  }

 private:
  [[noreturn]] void FailCutShort() const;

  std::string_view all_;
  std::string_view rest_;
};

}  // namespace nnetkit
