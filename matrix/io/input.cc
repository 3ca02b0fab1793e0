#include "matrix/io/input.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "matrix/error.h"
#include "matrix/io/file.h"
#include "matrix/io/gzip.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

// Small, because the start of each large object passes through the buffer and is copied.
constexpr size_t kInputBufferSize = 1 << 14;

File Open(const InputName &name) {
  if (name.kind == InputName::kStandard) return File::Standard(File::kRead);
  if (name.kind == InputName::kCommand) return File::Command(name.target, File::kRead);
  if (name.target.empty()) Fail("the name of an input file is empty");
  return {open(name.target.c_str(), O_RDONLY | O_CLOEXEC), name.target};
}

/// Looks no further than the first byte that differs, so that it does not wait on a slow pipe.
bool StartsWith(Input &input, std::string_view signature) {
  for (size_t size = 1; size <= signature.size(); ++size) {
    if (input.Lookahead(size) != signature.substr(0, size)) return false;
  }
  return true;
}

}  // namespace

InputName::InputName(std::string_view rxfilename) {
  std::string_view text = Trim(rxfilename);
  if (text.find('\0') != std::string_view::npos) Fail("{} is not a file name", Quoted(text));
  if (text.starts_with('|')) {
    Fail("{} is an output pipe; an input is written \"command |\"", Quoted(text));
  }
  if (std::optional<std::string> path = PathOfFileUrl(text)) {
    target = *std::move(path);
    return;
  }
  const size_t colon = text.find_last_not_of("0123456789");
  if (text == "-") {
    kind = kStandard;
  } else if (text.ends_with('|')) {
    kind = kCommand;
    text = Trim(text.substr(0, text.size() - 1));
  } else if (colon < text.size() && text[colon] == ':' && colon + 1 < text.size()) {
    offset = Parse<int64>(text.substr(colon + 1));
    text = text.substr(0, colon);
  }
  target = text;
}

Input::Input() = default;
Input::Input(Input &&) noexcept = default;
Input &Input::operator=(Input &&) noexcept = default;
Input::~Input() = default;

Input::Input(const std::string &rxfilename) : Input(InputName(rxfilename), Trim(rxfilename)) {}

Input::Input(const InputName &source, std::string_view name)
    : name_(source.kind == InputName::kStandard ? "standard input" : name),
      file_(std::make_unique<File>(Open(source))),
      buffer_(kInputBufferSize, '\0') {
  size_ = file_->Size();
  Peek();  // A directory or a failing command names itself.
  InContext(name_, [&] {
    ReadSignatures();
    if (source.offset > 0) Seek(source.offset);
  });
}

Input Input::FromBytes(std::string bytes) {
  Input input;
  input.name_ = "memory";
  input.end_ = bytes.size();
  input.size_ = bytes.size();
  input.buffer_ = std::move(bytes);
  input.ReadSignatures();
  return input;
}

void Input::ReadSignatures() {
  if (file_ && StartsWith(*this, "\x1f\x8b")) {
    gzip_ = std::make_unique<GzipReader>(std::string_view(buffer_.data(), end_));
    size_.reset();
    end_ = 0;
  }
  if (StartsWith(*this, kByteOrderMark)) next_ += kByteOrderMark.size();
  if (StartsWith(*this, "\xff\xfe") || StartsWith(*this, "\xfe\xff")) {
    Fail("this is UTF-16 text; save it as UTF-8");
  }
  if (StartsWith(*this, "version https://git-lfs")) {
    Fail("this is a Git LFS pointer, not the file itself; run \"git lfs pull\"");
  }
}

size_t Input::ReadSource(char *data, size_t size) {
  if (!file_) return 0;
  return gzip_ ? gzip_->ReadSome(*file_, data, size) : file_->ReadSome(data, size);
}

bool Input::Fill() {
  if (!file_) return false;
  if (next_ > 0) {
    std::memmove(buffer_.data(), buffer_.data() + next_, end_ - next_);
    buffer_position_ = Position();
    end_ -= std::exchange(next_, 0);
  }
  if (end_ == buffer_.size()) buffer_.resize(2 * end_);
  const size_t count = ReadSource(buffer_.data() + end_, buffer_.size() - end_);
  end_ += count;
  return count > 0;
}

std::string_view Input::Lookahead(size_t size) {
  while (end_ - next_ < size && Fill()) continue;
  return {buffer_.data() + next_, std::min(size, end_ - next_)};
}

void Input::Read(void *data, size_t size) {
  for (char *to = static_cast<char *>(data); size > 0;) {
    size_t count = 0;
    if (next_ == end_ && size >= kInputBufferSize) {
      count = ReadSource(to, size);
      buffer_position_ = Position() + static_cast<int64>(count);
      next_ = end_ = 0;
    } else if (Peek() >= 0) {
      count = std::min(size, end_ - next_);
      std::memcpy(to, buffer_.data() + next_, count);
      next_ += count;
    }
    if (count == 0) Fail("the file is cut short: it ends after {} bytes", Position());
    to += count;
    size -= count;
  }
}

bool Input::ReadLine(std::string &line) {
  line = ReadWhile([](char c) { return c != '\n' && c != '\r'; }, kMaxLineLength + 1);
  if (line.size() > kMaxLineLength) Fail("a line is too long: over {} bytes", kMaxLineLength);
  const int end = Get();
  if (end == '\r' && Peek() == '\n') Get();
  return end >= 0 || !line.empty();
}

bool Input::Holds(uint64 size) const {
  return size_ && *size_ >= Position() && size <= static_cast<uint64>(*size_ - Position());
}

void Input::Seek(int64 position) {
  const auto buffered_end = [&] { return buffer_position_ + static_cast<int64>(end_); };

  if (gzip_ && (position < buffer_position_ || position > buffered_end())) {
    buffer_position_ = gzip_->Approach(*file_, position);
    next_ = end_ = 0;
  } else if (size_ && position < *size_ &&
             (position < buffer_position_ || position > buffered_end())) {
    file_->Seek(position);
    buffer_position_ = position;
    next_ = end_ = 0;
  }
  const bool beyond_file = size_ && position >= *size_;
  while (beyond_file || position >= buffered_end()) {
    next_ = end_;
    if (beyond_file || !Fill()) Fail("offset {} is beyond the end of the file", position);
  }
  next_ = position - buffer_position_;
}

void Input::ReadAt(int64 position, char *data, size_t size) const {
  file_->ReadAt(position, data, size);
}

void Input::UseIndex(std::shared_ptr<GzipIndex> index) { gzip_->UseIndex(std::move(index)); }

void Input::Close() {
  // A command's status and gzip's checksum come only at the end, so a short remainder is read.
  constexpr int64 kLongestRemainder = 1 << 20;
  if (file_ && (gzip_ || file_->IsCommand())) {
    const int64 limit = Position() + kLongestRemainder;
    InContext(name_, [&] {
      for (next_ = end_; Position() < limit && Fill();) next_ = end_;
    });
  }
  file_.reset();
}

void ForEachLine(Input input, const std::function<void(std::string_view)> &use) {
  int64 number = 1;
  try {
    for (std::string line; input.ReadLine(line); ++number) {
      if (line.find('\0') != std::string::npos) Fail("expected a line of text, got binary data");
      const std::string_view text = Trim(WithoutByteOrderMark(line));
      if (!text.empty()) use(text);
    }
  } catch (const Error &error) {
    Fail("{}:{}: {}", input.Name(), number, error.what());
  }
  input.Close();
}

}  // namespace nnetkit
