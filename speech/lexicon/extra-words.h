#pragma once

// Words that a user adds to a model, by what they sound like.

#include <functional>

#include "speech/lexicon/survey.h"

namespace nnetkit {

/// One pronunciation of a new word. The i-th has the label first_label + i.
struct ExtraWord {
  std::string spelling;
  /// Where it sounds like several words, the phones keep their places in those.
  Pronunciation phones;
  int32 first_alike = 0;  ///< The first with this spelling, whose label is the word's id.
};

using Pronouncer = std::function<std::vector<Pronunciation>(std::string_view spelling)>;

/// Adds the lines "lucky = seven" and "niner = /N AY N/" to `words`, and leaves those in the order
/// of their phones. `pronounce` knows the model's words.
void ReadExtraWords(const std::string &rxfilename, const Pronouncer &pronounce,
                    const Phones &phones, const std::vector<std::string> &phone_names,
                    std::vector<ExtraWord> &words);

/// A tree of the words' phones, whose states start at `first_state`. Where a word has parts, it
/// appends copies of transitions that read the same pdfs, but are inside a word.
LexiconExtension ExtendLexicon(const std::vector<ExtraWord> &words, int32 first_label,
                               int32 first_state, const LexiconSurvey &survey,
                               const PhoneContexts &contexts, const Phones &phones,
                               Transitions &transitions);

/// `model`, with each word as a unigram of this probability.
std::shared_ptr<const LanguageModel> WithExtraWords(std::shared_ptr<const LanguageModel> model,
                                                    const std::vector<ExtraWord> &words,
                                                    int32 first_label, float probability);

}  // namespace nnetkit
