#pragma once

// Input: reads bytes from whatever one of Kaldi's rxfilenames names.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "matrix/view.h"

namespace nnetkit {

class File;
class GzipReader;
struct GzipIndex;

inline constexpr size_t kMaxLineLength = 1 << 24;

/// The parts of an rxfilename.
struct InputName {
  enum Kind { kFile, kStandard, kCommand };

  explicit InputName(std::string_view rxfilename);

  Kind kind = kFile;
  std::string target;  ///< The path, or the command without its "|".
  int64 offset = 0;
};

/// Buffered bytes from a file, "-", "command |" or "file:offset". Unpacks gzip, and skips a UTF-8
/// byte-order mark. Errors in opening and closing name the input; the others give the cause alone.
class Input {
 public:
  explicit Input(const std::string &rxfilename);
  /// `name` is for messages.
  Input(const InputName &source, std::string_view name);
  static Input FromBytes(std::string bytes);
  Input(Input &&) noexcept;
  Input &operator=(Input &&) noexcept;
  ~Input();

  const std::string &Name() const { return name_; }

  /// The next byte, or -1 at the end.
  int Peek() { return next_ < end_ || Fill() ? static_cast<uint8>(buffer_[next_]) : -1; }
  int Get() { return next_ < end_ || Fill() ? static_cast<uint8>(buffer_[next_++]) : -1; }

  /// The next `size` bytes, or all that remain. The view lasts until the next call.
  std::string_view Lookahead(size_t size);

  /// The bytes that have arrived, after a wait for the first `least`. The view lasts until the next
  /// call.
  std::string_view Arrived(size_t least) {
    Lookahead(least);
    return {buffer_.data() + next_, end_ - next_};
  }

  /// Consumes bytes while `belongs` holds, but stops at `limit`. The view lasts until the next
  /// call.
  template <class Predicate>
  std::string_view ReadWhile(Predicate belongs, size_t limit) {
    size_t size = 0;
    while (size < limit && (next_ + size < end_ || Fill()) && belongs(buffer_[next_ + size]))
      ++size;
    next_ += size;
    return {buffer_.data() + next_ - size, size};
  }

  /// Throws if the input ends first. A large read goes straight to `data`.
  void Read(void *data, size_t size);

  /// Drops the line end: LF, CRLF or CR. False at the end of the input.
  bool ReadLine(std::string &line);

  /// Whether `size` more bytes are known to be there, so that room may be made for them at once.
  bool Holds(uint64 size) const;

  /// Whether this is a regular file, not gzipped, so that Seek is cheap.
  bool IsPlainFile() const { return file_ && size_; }

  /// Counts unpacked bytes.
  int64 Position() const { return buffer_position_ + static_cast<int64>(next_); }
  /// For files only. In a gzipped one, going back means unpacking from a place in its index.
  void Seek(int64 position);
  /// For plain files only. Leaves the position alone.
  void ReadAt(int64 position, char *data, size_t size) const;

  bool IsGzipped() const { return gzip_ != nullptr; }
  /// For gzipped files only. Inputs of one file may share an index, which grows as they read.
  void UseIndex(std::shared_ptr<GzipIndex> index);

  /// Throws if the command failed or gzip's checksum is wrong. A long remainder is left unchecked.
  void Close();

 private:
  Input();
  void ReadSignatures();
  size_t ReadSource(char *data, size_t size);
  /// Appends at least one byte to the unread ones. False at the end.
  bool Fill();

  std::string name_;
  std::unique_ptr<File> file_;
  std::unique_ptr<GzipReader> gzip_;
  std::optional<int64> size_;
  std::string buffer_;
  size_t next_ = 0;
  size_t end_ = 0;
  int64 buffer_position_ = 0;
};

/// Calls `use` with each line that is not blank, trimmed, and then closes `input`. Errors get the
/// name of the input and the number of the line.
void ForEachLine(Input input, const std::function<void(std::string_view)> &use);

}  // namespace nnetkit
