#pragma once

// What libsndfile leaves unchecked. It takes a file that was cut off for a short one, believes a
// size that a recorder never updated, and stops after the first of several files joined by `cat`.

#include <optional>
#include <string>
#include <string_view>

#include "matrix/view.h"

namespace nnetkit {

/// The first file in some bytes of audio, as its header describes it.
struct AudioExtent {
  size_t size = 0;  ///< Another file follows it, if this is less than all the bytes.
  /// Headers before the samples as libsndfile needs them, in place of the first `replaced` bytes.
  std::string header;
  size_t replaced = 0;
  std::optional<int64> promised_samples;  ///< For each channel.
  std::string shortfall;                  ///< If not empty, what is missing from the end.
  std::string repair;                     ///< If not empty, what the user should know.
};

/// Of a format that it does not know, this says only that all the bytes are one file.
AudioExtent MeasureAudio(std::string_view bytes);

/// The tag in an MP3 file's first frame that gives its length.
struct Mp3LengthTag {
  size_t position;
  bool more_follows;  ///< The file is much longer than the tag says.
};

std::optional<Mp3LengthTag> FindMp3LengthTag(std::string_view bytes);

}  // namespace nnetkit
