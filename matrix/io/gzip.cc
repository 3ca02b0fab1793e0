#include "matrix/io/gzip.h"

#include <algorithm>
#include <new>

#include "matrix/error.h"

namespace nnetkit {
namespace {

constexpr int kGzipWindowBits = MAX_WBITS + 16;
constexpr int kMemoryLevel = 8;
constexpr size_t kPackedBufferSize = 1 << 16;
constexpr size_t kMostBytesAtOnce = 1 << 30;  // zlib counts in 32 bits.
constexpr int64 kIndexSpacing = 1 << 17;

Bytef *AsBytes(std::string_view bytes) {
  return reinterpret_cast<Bytef *>(const_cast<char *>(bytes.data()));
}

}  // namespace

GzipReader::GzipReader(std::string_view start) : packed_(start), packed_end_(std::ssize(start)) {
  packed_.resize(std::max(start.size(), kPackedBufferSize));
  stream_.next_in = AsBytes(packed_);
  stream_.avail_in = start.size();
  if (inflateInit2(&stream_, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
}

size_t GzipReader::ReadSome(File &file, char *data, size_t size) {
  if (index_) NotePlace();
  size = std::min(size, kMostBytesAtOnce);
  stream_.next_out = AsBytes({data, size});
  stream_.avail_out = size;
  while (stream_.avail_out == size) {
    if (stream_.avail_in == 0) {
      stream_.next_in = AsBytes(packed_);
      stream_.avail_in = file.ReadSome(packed_.data(), packed_.size());
      packed_end_ += stream_.avail_in;
      if (stream_.avail_in == 0 && !inside_member_) break;
    }
    if (!inside_member_ && *stream_.next_in == 0) {
      ++stream_.next_in, --stream_.avail_in;
      continue;
    }
    const int status = inflate(&stream_, Z_NO_FLUSH);
    inside_member_ = status != Z_STREAM_END;
    if (status == Z_STREAM_END) {
      inflateReset(&stream_);
    } else if (status == Z_BUF_ERROR) {
      Fail("the gzip data is cut short");
    } else if (status != Z_OK) {
      Fail("the gzip data is damaged: {}", stream_.msg == nullptr ? zError(status) : stream_.msg);
    }
  }
  position_ += static_cast<int64>(size - stream_.avail_out);
  return size - stream_.avail_out;
}

void GzipReader::NotePlace() {
  const std::lock_guard lock(index_->mutex);
  const auto after = index_->places.upper_bound(position_);
  const int64 before = after == index_->places.begin() ? 0 : std::prev(after)->first;
  if (position_ - before < kIndexSpacing) return;
  GzipIndex::Place &place = index_->places[position_];
  place.packed_position = packed_end_ - stream_.avail_in;
  place.inside_member = inside_member_;
  if (inflateCopy(&place.stream, &stream_) != Z_OK) index_->places.erase(position_);
}

int64 GzipReader::Approach(File &file, int64 position) {
  const auto restart = [&](int64 unpacked, int64 packed, bool inside_member) {
    file.Seek(packed);
    stream_.avail_in = 0;
    position_ = unpacked;
    packed_end_ = packed;
    inside_member_ = inside_member;
  };
  if (position < position_) {
    inflateReset(&stream_);
    restart(0, 0, true);
  }
  if (!index_) return position_;
  const std::lock_guard lock(index_->mutex);
  const auto after = index_->places.upper_bound(position);
  if (after != index_->places.begin() && std::prev(after)->first > position_) {
    auto &[unpacked, place] = *std::prev(after);
    inflateEnd(&stream_);
    if (inflateCopy(&stream_, &place.stream) != Z_OK) throw std::bad_alloc();
    restart(unpacked, place.packed_position, place.inside_member);
  }
  return position_;
}

GzipWriter::GzipWriter() : packed_(kPackedBufferSize, '\0') {
  if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindowBits, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

void GzipWriter::Write(File &file, std::string_view bytes) {
  for (size_t done = 0; done < bytes.size(); done += kMostBytesAtOnce) {
    Deflate(file, bytes.substr(done, kMostBytesAtOnce), Z_NO_FLUSH);
  }
}

void GzipWriter::Deflate(File &file, std::string_view bytes, int flush) {
  stream_.next_in = AsBytes(bytes);
  stream_.avail_in = bytes.size();
  do {
    stream_.next_out = AsBytes(packed_);
    stream_.avail_out = packed_.size();
    deflate(&stream_, flush);
    file.Write({packed_.data(), packed_.size() - stream_.avail_out});
  } while (stream_.avail_out == 0);
}

}  // namespace nnetkit
