// Reads extra words, and adds them to the lexicon graph and to the language model.

#include "speech/lexicon/extra-words.h"

#include <algorithm>
#include <cmath>

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/text.h"
#include "speech/lexicon/lexicon-files.h"

namespace nnetkit {
namespace {

/// Each way to say `parts` one after the other, up to a limit.
std::vector<Pronunciation> SoundsLike(std::span<const std::string_view> parts,
                                      const Pronouncer &pronounce) {
  constexpr size_t kMostWays = 32;
  std::vector<Pronunciation> ways(1);
  for (const std::string_view part : parts) {
    std::vector<Pronunciation> endings = pronounce(part), longer;
    if (endings.empty()) endings = pronounce(Lowercase(part));
    if (endings.empty())
      Fail("the model lacks the word {}, so nothing can sound like it", Quoted(part));
    for (const Pronunciation &ending : endings) {
      for (size_t w = 0; w < ways.size() && longer.size() < kMostWays; ++w) {
        longer.push_back(ways[w]);
        longer.back().insert(longer.back().end(), ending.begin(), ending.end());
      }
    }
    ways = std::move(longer);
  }
  return ways;
}

class ExtensionBuilder {
 public:
  ExtensionBuilder(const std::vector<ExtraWord> &words, int32 first_label, int32 first_state,
                   const LexiconSurvey &survey, const PhoneContexts &contexts, const Phones &phones,
                   Transitions &transitions)
      : words_(words),
        first_label_(first_label),
        first_state_(first_state),
        survey_(survey),
        contexts_(contexts),
        phones_(phones),
        silence_(OptionalSilence(phones)),
        transitions_(transitions) {}

  LexiconExtension Build() && {
    for (const auto &[state, left] : survey_.word_starts) {
      extension_.entries[state] = StateOf({0, static_cast<int32>(words_.size()), 0}, left, 0);
    }
    return std::move(extension_);
  }

 private:
  /// The words [begin, end), whose first `length` phones are the same and have been said.
  struct Prefix {
    int32 begin;
    int32 end;
    int32 length;
  };

  /// After `left`, which was entered by the transition `entered`, or else is outside the word.
  int32 StateOf(Prefix prefix, int32 left, int32 entered) {
    const auto [known, is_new] =
        numbers_.try_emplace({prefix.begin, prefix.length, left, entered}, NextState());
    if (!is_new) return known->second;
    const int32 state = AddState({first_label_ + prefix.begin, first_label_ + prefix.end}, entered);
    if (entered != 0 && phones_[left].EndsWord()) {  // A pause between two parts.
      const int32 pause = contexts_.Forward(left, silence_);
      AddArc(state, InsideWord(pause), 0, StateOf(prefix, silence_, pause));
    }
    for (int32 first = prefix.begin, end; first < prefix.end; first = end) {
      const int32 phone = words_[first].phones[prefix.length],
                  forward = contexts_.Forward(left, phone);
      const int32 input = prefix.length == 0 ? forward : InsideWord(forward);
      end = first + 1;
      if (std::ssize(words_[first].phones) == prefix.length + 1) {
        AddArc(state, input, first_label_ + first, EndStateOf(phone, forward));
        continue;
      }
      while (end < prefix.end && words_[end].phones[prefix.length] == phone) ++end;
      AddArc(state, input, 0, StateOf({first, end, prefix.length + 1}, phone, forward));
    }
    return state;
  }

  /// In a word's last phone, from which the lexicon graph goes on.
  int32 EndStateOf(int32 phone, int32 forward) {
    const auto [known, is_new] = numbers_.try_emplace({-1, 0, phone, forward}, NextState());
    if (!is_new) return known->second;
    const int32 state = AddState({}, forward);
    int32 next = survey_.start;
    for (const int32 alike : {WithPosition(phone, PhonePosition::kEnd, phones_),
                              WithPosition(phone, PhonePosition::kSingleton, phones_), phone}) {
      if (survey_.word_ends.contains(alike)) next = survey_.word_ends.at(alike);
    }
    extension_.states[state - first_state_].arcs.push_back({.next = next});
    return state;
  }

  int32 NextState() const { return first_state_ + static_cast<int32>(extension_.states.size()); }

  int32 AddState(LabelRange labels, int32 entered) {
    const int32 state = NextState();
    extension_.states.push_back({.next_labels = labels});
    if (entered != 0) AddArc(state, contexts_.SelfLoop(entered), 0, state);
    return state;
  }

  void AddArc(int32 state, int32 input, int32 output, int32 next) {
    extension_.states[state - first_state_].arcs.push_back(
        {input, output, PhoneContexts::kTransitionCost, next});
  }

  /// A transition like `forward`, whose phone does not tell the words' times that one has ended.
  int32 InsideWord(int32 forward) {
    Transition copy = transitions_[forward];
    if (phones_[copy.phone].ContinuesWord()) return forward;
    const auto [known, is_new] = copies_.try_emplace(forward, transitions_.size());
    copy.phone = WithPosition(copy.phone, PhonePosition::kInternal, phones_);
    if (is_new) transitions_.push_back(copy);
    return known->second;
  }

  const std::vector<ExtraWord> &words_;
  int32 first_label_;
  int32 first_state_;
  const LexiconSurvey &survey_;
  const PhoneContexts &contexts_;
  const Phones &phones_;
  int32 silence_;
  Transitions &transitions_;
  LexiconExtension extension_;
  std::map<std::tuple<int32, int32, int32, int32>, int32> numbers_;
  std::map<int32, int32> copies_;
};

class ExtendedLanguageModel final : public LanguageModel {
 public:
  ExtendedLanguageModel(std::shared_ptr<const LanguageModel> model,
                        const std::vector<ExtraWord> &words, int32 first_label, float probability)
      : model_(std::move(model)),
        unigram_(model_->Unigram()),
        first_label_(first_label),
        probability_(probability) {
    for (const ExtraWord &word : words) ids_.push_back(first_label + word.first_alike);
  }

  int32 Start() const override { return model_->Start(); }
  float FinalCost(int32 state) const override { return model_->FinalCost(state); }
  void AddBackoffs(int32 state, std::vector<Arc> &arcs) const override {
    model_->AddBackoffs(state, arcs);
  }
  int32 LabelOf(int32 word) const override { return model_->LabelOf(word); }
  void PrefetchState(int32 state, int32 stage) const override {
    model_->PrefetchState(state, stage);
  }
  void PrefetchLabel(int32 label) const override { model_->PrefetchLabel(label); }

  std::optional<Arc> Follow(int32 state, int32 label, float budget) const override {
    if (label < first_label_) return model_->Follow(state, label, budget);
    if (state != unigram_ || label - first_label_ >= std::ssize(ids_)) return std::nullopt;
    return Arc{ids_[label - first_label_], -std::log(probability_), unigram_};
  }

  int32 FindFew(int32 state, const LabelSet &labels, std::span<LabelCost> found) const override {
    return labels.empty() || labels[0].begin < first_label_ ? model_->FindFew(state, labels, found)
                                                            : -1;
  }

  /// A set is the extension's, and then has one range, or else the lexicon graph's.
  double Probability(int32 state, const LabelSet &labels) const override {
    if (labels.empty() || labels[0].begin < first_label_) return model_->Probability(state, labels);
    return state == unigram_ ? double{probability_} * (labels[0].end - labels[0].begin) : 0;
  }

 private:
  std::shared_ptr<const LanguageModel> model_;
  int32 unigram_;
  int32 first_label_;
  float probability_;
  std::vector<int32> ids_;
};

}  // namespace

void ReadExtraWords(const std::string &rxfilename, const Pronouncer &pronounce,
                    const Phones &phones, const std::vector<std::string> &phone_names,
                    std::vector<ExtraWord> &words) {
  constexpr size_t kMostPhones = 200;
  ForEachLine(Input(rxfilename), [&](std::string_view line) {
    const size_t equals = std::min(line.find('='), line.size());
    if (line.starts_with("# ") || line == "#") return;
    const std::vector<std::string_view> spelling = Words(line.substr(0, equals));
    std::string_view sound = Trim(line.substr(std::min(equals + 1, line.size())));
    const bool has_phones = sound.size() >= 2 && sound.starts_with('/') && sound.ends_with('/');
    const std::vector<std::string_view> parts =
        Words(has_phones ? sound.substr(1, sound.size() - 2) : sound);
    if (spelling.size() != 1 || parts.empty()) {
      Fail("expected one new word, as in \"lucky = seven\" or \"niner = /N AY N/\", got {}",
           Quoted(line));
    }
    if (parts.size() > kMostPhones) Fail("a word may have {} phones at most", kMostPhones);
    for (Pronunciation &way : has_phones ? std::vector(1, ParsePhones(parts, phones, phone_names))
                                         : SoundsLike(parts, pronounce)) {
      if (way.size() > kMostPhones) Fail("a word may have {} phones at most", kMostPhones);
      words.push_back({std::string(spelling[0]), std::move(way)});
    }
  });
  const auto key = [](const ExtraWord &word) { return std::tie(word.phones, word.spelling); };
  std::ranges::sort(words, {}, key);
  words.erase(std::ranges::unique(words, {}, key).begin(), words.end());
  std::map<std::string_view, int32> firsts;
  for (int32 i = 0; ExtraWord & word : words)
    word.first_alike = firsts.try_emplace(word.spelling, i++).first->second;
}

LexiconExtension ExtendLexicon(const std::vector<ExtraWord> &words, int32 first_label,
                               int32 first_state, const LexiconSurvey &survey,
                               const PhoneContexts &contexts, const Phones &phones,
                               Transitions &transitions) {
  return ExtensionBuilder(words, first_label, first_state, survey, contexts, phones, transitions)
      .Build();
}

std::shared_ptr<const LanguageModel> WithExtraWords(std::shared_ptr<const LanguageModel> model,
                                                    const std::vector<ExtraWord> &words,
                                                    int32 first_label, float probability) {
  return std::make_shared<ExtendedLanguageModel>(std::move(model), words, first_label, probability);
}

}  // namespace nnetkit
