#pragma once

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

/// Band-limited interpolation, with a Hann-windowed sinc of six zero crossings a side.
Vector Resample(ConstVectorView signal, int32 from_rate, int32 to_rate);

}  // namespace nnetkit
