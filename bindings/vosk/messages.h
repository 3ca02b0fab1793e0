#pragma once

// Vosk's JSON and NLSML. Some clients cut these texts by position, so the layout is Vosk's too.

#include "speech/recognizer.h"

namespace nnetkit::vosk {

/// Throws unless `json` is an array of strings.
std::vector<std::string> ParsePhrases(std::string_view json);

std::string ResultJson(const Recognition &result, bool with_words);
std::string PartialJson(const Sentence &sentence, bool with_words);
std::string AlternativesJson(const Recognition &result, bool with_words);
std::string AlternativesNlsml(const Recognition &result);

}  // namespace nnetkit::vosk
