// Finds the toy model, and makes its tones.

#include "tests/speech/toy.h"

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <numbers>

namespace nnetkit {
namespace {

// Found before any test changes the working folder.
const std::filesystem::path kToyFolder =
    std::filesystem::absolute(std::getenv("SOURCE") != nullptr ? std::getenv("SOURCE") : ".") /
    "tests/speech";

}  // namespace

std::string ToyPath(const std::string &name) { return kToyFolder / name; }

void CopyToy(const std::string &folder) {
  std::filesystem::copy(ToyPath(), folder, std::filesystem::copy_options::recursive);
}

Vector ToySpeech(std::string_view sounds, float rate) {
  const std::map<char, double> hertz = {{'.', 0},    {'A', 400},  {'E', 800},
                                        {'I', 1400}, {'O', 2200}, {'U', 3200}};
  Vector samples;
  for (const char sound : sounds) {
    for (int64 i = 0; i < std::lround(0.12 * rate); ++i) {
      samples.push_back(static_cast<float>(
          3000 * std::sin(2 * std::numbers::pi * hertz.at(sound) * static_cast<double>(i) / rate)));
    }
  }
  return samples;
}

}  // namespace nnetkit
