#pragma once

// All that a SpeechModel has loaded.

#include "speech/model/language.h"

namespace nnetkit {

struct SpeechParts {
  SpeechParts(const std::string &folder, const std::vector<std::string> &flags)
      : acoustics(folder, flags), language(acoustics) {}

  Acoustics acoustics;
  Language language;
};

}  // namespace nnetkit
