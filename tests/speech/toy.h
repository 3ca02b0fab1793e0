#pragma once

// The toy model, whose phones are pure tones, and speech for it. make-toy.py wrote its files.

#include <string>

#include "matrix/matrix.h"

namespace nnetkit {

inline constexpr float kToyRate = 8000;

/// The absolute path of a file or folder in tests/speech/.
std::string ToyPath(const std::string &name = "toy");

/// Copies the toy's folder to `folder`, where it may be changed.
void CopyToy(const std::string &folder);

/// Each of the letters AEIOU is 0.12 s of its tone, and each dot is 0.12 s of silence.
Vector ToySpeech(std::string_view sounds, float rate = kToyRate);

}  // namespace nnetkit
