#pragma once

// Audio files, as samples.

#include "matrix/io/input.h"
#include "matrix/matrix.h"

namespace nnetkit {

/// A recording, and a type of value for RandomAccessReader.
struct Wave {
  int32 sample_rate = 0;
  /// A column for each channel. Full scale is 32768, whatever the width in the file.
  Matrix samples;
};

/// Any format that libsndfile knows; inside an archive, WAV, or a file as ESPnet wraps it.
/// A file is read to its true end, and refused if it holds less than it promises.
void ReadValue(Input &input, Wave &wave);

/// Takes samples as in Wave, and how many of the file's bytes have been read.
using AudioBlockUser = std::function<void(int32 rate, ConstMatrixView samples, size_t bytes_read)>;

/// Decodes the bytes of a file in constant memory. Returns false, having used none, if its samples
/// are floats, whose range only the whole file tells. `name` is for warnings.
bool DecodeInBlocks(std::string_view bytes, const std::string &name, const AudioBlockUser &use);

}  // namespace nnetkit
