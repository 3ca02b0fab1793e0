#pragma once

// From text as people type it to a model's words.

#include "speech/model/language.h"

namespace nnetkit {

/// Splits at white space, with the no-break and ideographic spaces that word processors put in.
std::vector<std::string> TypedWords(std::string text);

/// The model's word for `typed`, which may differ in its capitals and in the punctuation around it.
/// Empty if it is only punctuation; nothing if the model lacks it.
std::optional<std::string> ModelSpelling(const Language &language, std::string_view typed);

/// A transcript has a word that the model lacks, and that cannot be split into its words.
class UnknownWord : public Error {
 public:
  using Error::Error;
};

struct TranscriptWord {
  std::string typed;
  std::string spelling;  ///< Without what the model ignores.
  /// The model's words that make it up, mostly one, each with its ways to be said.
  std::vector<std::vector<Language::Entry>> parts;
};

struct Transcript {
  /// A word that the model lacks is split into the likeliest of the model's words. Throws
  /// UnknownWord if there are none such.
  Transcript(const Language &language, std::string_view text);

  /// For Language::GraphOf.
  WordAcceptor Acceptor() const;

  std::vector<TranscriptWord> words;
};

/// By key, from lines of a key and its words. With `only_key`, the whole file is that key's words.
std::map<std::string, std::string> ReadTranscripts(const std::string &rxfilename,
                                                   const std::string &only_key = "");

}  // namespace nnetkit
