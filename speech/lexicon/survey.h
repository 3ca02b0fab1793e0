#pragma once

// What a lexicon graph still tells of the tree and the lexicon that it was built from. A
// transition-id gives its phone, so a word's paths give its pronunciations, and each arc gives the
// transition of its phone after the one before.

#include "speech/graph/composed-graph.h"
#include "speech/lexicon/phone-contexts.h"

namespace nnetkit {

struct LexiconSurvey {
  SeenContexts contexts;
  /// Some pair of phones has several transitions, so the tree looks further than one phone back.
  bool wider_contexts = false;
  /// The states where words begin, each with the phone before it.
  std::vector<std::pair<int32, int32>> word_starts;
  /// By phone: a state where it has just ended a word.
  std::map<int32, int32> word_ends;
  int32 start = 0;
};

/// Visits each state once.
LexiconSurvey SurveyLexicon(const Lexicon &lexicon, const Transitions &transitions,
                            const Phones &phones);

std::vector<Pronunciation> WalkPronunciations(const Lexicon &lexicon, const LexiconSurvey &survey,
                                              const Transitions &transitions, const Phones &phones,
                                              int32 label);

}  // namespace nnetkit
