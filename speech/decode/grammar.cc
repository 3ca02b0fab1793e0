// Turns phrases into a language model: Vosk's bigram, or a strict choice of phrases.

#include <map>

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "speech/model/parts.h"
#include "speech/text/transcript.h"

namespace nnetkit {
namespace {

/// Phrases as the numbers of their distinct words, which count from 1.
struct NumberedPhrases {
  std::vector<std::vector<int32>> phrases;
  std::vector<std::vector<Language::Entry>> entries = {{}};  ///< By number.
};

NumberedPhrases NumberWords(const Language &language, const std::vector<std::string> &phrases,
                            Grammar::Options options) {
  NumberedPhrases numbered;
  std::map<std::string, int32> numbers;
  for (const std::string &phrase : phrases) {
    std::vector<int32> words;
    bool whole = true;
    for (const std::string &typed : TypedWords(phrase)) {
      if (options.strict && typed == "[unk]") continue;
      const std::optional<std::string> spelling = ModelSpelling(language, typed);
      if (!spelling && !options.skip_unknown_words) {
        Fail("the model lacks the word {}, in {}; --extra-words can add it", Quoted(typed),
             Quoted(phrase));
      }
      if (!spelling)
        Warn("the model lacks the grammar's word {}, which is left out", Quoted(typed));
      whole &= spelling.has_value();
      if (!spelling || spelling->empty()) continue;
      const auto [number, is_new] = numbers.try_emplace(*spelling, numbered.entries.size());
      if (is_new) numbered.entries.push_back(language.Entries(*spelling));
      words.push_back(number->second);
    }
    if (!words.empty() && (whole || !options.strict)) numbered.phrases.push_back(std::move(words));
  }
  if (numbered.phrases.empty() && !options.skip_unknown_words) Fail("the grammar has no phrase");
  return numbered;
}

void AddWordArcs(const std::vector<Language::Entry> &entries, float cost, int32 next,
                 Transducer::NewState &state) {
  for (const auto [label, word] : entries) state.arcs.push_back({label, word, cost, next});
}

/// State 0 has the unigrams, and state w follows the word w. Each gives half of its probability to
/// what it has seen, and all but the first give the other half to backing off.
WordAcceptor Bigram(const NumberedPhrases &numbered) {
  constexpr int32 kSentenceEnd = 0;
  constexpr float kSeenShare = 0.5f;
  std::vector<std::map<int32, float>> counts(numbered.entries.size());
  for (std::vector<int32> phrase : numbered.phrases) {
    phrase.push_back(kSentenceEnd);
    for (size_t i = 0; i < phrase.size(); ++i) {
      ++counts[0][phrase[i]];
      if (i > 0) ++counts[phrase[i - 1]][phrase[i]];
    }
  }
  counts[0].try_emplace(kSentenceEnd, 1);
  WordAcceptor states(counts.size());
  for (size_t s = 0; s < states.size(); ++s) {
    float total = 0;
    for (const auto &[next, count] : counts[s]) total += count;
    for (const auto &[next, count] : counts[s]) {
      const float cost = -std::log(kSeenShare * count / total);
      if (next == kSentenceEnd) states[s].final_cost = cost;
      AddWordArcs(numbered.entries[next], cost, next, states[s]);
    }
    if (s > 0) states[s].arcs.push_back({.cost = -std::log(1 - kSeenShare)});
  }
  return states;
}

/// A tree of the phrases, which are equally likely. Any number may follow one another.
WordAcceptor WholePhrases(const NumberedPhrases &numbered) {
  const float phrase_cost = std::log(static_cast<float>(numbered.phrases.size() + 1));
  WordAcceptor states(1, {.final_cost = 0});
  std::map<std::pair<int32, int32>, int32> children;
  for (const std::vector<int32> &phrase : numbered.phrases) {
    int32 state = 0;
    for (const int32 word : phrase) {
      const auto [child, is_new] = children.try_emplace({state, word}, states.size());
      if (is_new) {
        AddWordArcs(numbered.entries[word], state == 0 ? phrase_cost : 0, child->second,
                    states[state]);
        states.emplace_back();
      }
      state = child->second;
    }
    if (std::exchange(states[state].final_cost, 0) != 0) states[state].arcs.emplace_back();
  }
  return states;
}

}  // namespace

Grammar::Grammar(const SpeechModel &model, const std::vector<std::string> &phrases, Options options)
    : model_(model), strict_(options.strict), graph_(Guarded([&] {
        const Language &language = model.Parts().language;
        const NumberedPhrases numbered = NumberWords(language, phrases, options);
        return language.GraphOf(options.strict ? WholePhrases(numbered) : Bigram(numbered));
      })) {}

Grammar Grammar::Read(const SpeechModel &model, const std::string &rxfilename, Options options) {
  std::vector<std::string> phrases;
  Guarded([&] {
    ForEachLine(Input(rxfilename), [&](std::string_view line) { phrases.emplace_back(line); });
  });
  return InContext(rxfilename, [&] { return Grammar(model, phrases, options); });
}

}  // namespace nnetkit
