#pragma once

// zlib over a File. Its own gzread waits for a full buffer, which would stall a pipeline.

#include <zlib.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "matrix/io/file.h"

namespace nnetkit {

/// Places in one gzipped file from which unpacking can go on. They take about a third of the room
/// of the unpacked bytes.
struct GzipIndex {
  struct Place {
    ~Place() { inflateEnd(&stream); }

    z_stream stream{};
    int64 packed_position = 0;
    bool inside_member = true;
  };

  std::mutex mutex;
  std::map<int64, Place> places;  ///< By unpacked position.
};

class GzipReader {
 public:
  /// `start` is what has already been read from the file.
  explicit GzipReader(std::string_view start);
  GzipReader(const GzipReader &) = delete;
  ~GzipReader() { inflateEnd(&stream_); }

  /// As File::ReadSome. Reads through members joined by `cat`, and zeros that pad them.
  size_t ReadSome(File &file, char *data, size_t size);

  void UseIndex(std::shared_ptr<GzipIndex> index) { index_ = std::move(index); }
  /// Moves as near before the unpacked `position` as it can without unpacking. Returns where.
  int64 Approach(File &file, int64 position);

 private:
  void NotePlace();

  z_stream stream_{};
  std::string packed_;
  bool inside_member_ = true;
  int64 position_ = 0;
  int64 packed_end_;  ///< The position in the file after the last byte in `packed_`.
  std::shared_ptr<GzipIndex> index_;
};

class GzipWriter {
 public:
  GzipWriter();
  GzipWriter(const GzipWriter &) = delete;
  ~GzipWriter() { deflateEnd(&stream_); }

  void Write(File &file, std::string_view bytes);
  void Finish(File &file) { Deflate(file, {}, Z_FINISH); }

 private:
  void Deflate(File &file, std::string_view bytes, int flush);

  z_stream stream_{};
  std::string packed_;
};

}  // namespace nnetkit
