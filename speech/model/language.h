#pragma once

// The half of a model's folder that says what can be heard: its graph, words and language models,
// with any extra words.

#include <map>

#include "speech/graph/composed-graph.h"
#include "speech/graph/const-arpa.h"
#include "speech/graph/word-table.h"
#include "speech/lexicon/compile-graph.h"
#include "speech/lexicon/extra-words.h"
#include "speech/lexicon/phone-loop.h"
#include "speech/model/acoustics.h"

namespace nnetkit {

/// Recovers only what it is asked for, when it is first asked. Threads may share it.
class Language {
 public:
  /// One way to say a word: what the lexicon graph outputs for it, and its id.
  struct Entry {
    int32 label = 0;
    int32 word = 0;
  };

  /// `acoustics` must outlive it.
  explicit Language(const Acoustics &acoustics);

  /// The acoustic model's transitions, followed by any that extra words have added.
  const Transitions &AllTransitions() const { return transitions_; }
  /// With the model's own language model.
  const SearchGraph &Graph() const;
  /// What a search of that graph may look ahead with, if anything.
  const std::optional<PhoneLoop> &Loop() const { return phone_loop_; }
  /// With `words` as the language model. Throws, naming the files that would help, if the folder
  /// cannot make one.
  std::shared_ptr<const SearchGraph> GraphOf(WordAcceptor words) const;

  std::string_view Spelling(int32 word) const;
  /// The id, or WordTable::kNoWord. Symbols such as <eps> have one too.
  int32 Id(std::string_view spelling) const;
  /// None if the word cannot be heard.
  std::vector<Entry> Entries(std::string_view spelling) const;
  /// In the model's language model without a history, if it has one; else the same for all words.
  float UnigramCost(const Entry &entry) const;

  /// From the tree, or else from what the lexicon graph shows of it.
  const PhoneContexts &Contexts() const;
  /// By phone. Empty if phones.txt is missing, or is another model's.
  const std::vector<std::string> &PhoneNames() const;

  /// Both null, or the language models that rescoring takes out and puts in.
  const LanguageModel *OldModel() const { return old_model_.get(); }
  const ConstArpa *NewModel() const { return new_model_.get(); }

 private:
  void ReadGraph();
  void AddExtraWords(const std::string &rxfilename);
  const LexiconSurvey &Survey() const;
  /// The folder's lexicon file, by word.
  const std::map<int32, std::vector<Pronunciation>> &LexiconFile() const;
  std::vector<Pronunciation> PronunciationsOf(const Entry &entry) const;

  const Acoustics &acoustics_;
  Transitions transitions_;
  std::optional<WordTable> words_;
  std::shared_ptr<Lexicon> lexicon_;  ///< Null with a static graph, as is the next.
  std::shared_ptr<const LanguageModel> language_model_;
  int32 unigram_ = 0;
  std::unique_ptr<const SearchGraph> graph_;
  std::optional<PhoneLoop> phone_loop_;
  std::unique_ptr<const LanguageModel> old_model_;
  std::unique_ptr<const ConstArpa> new_model_;

  std::string extra_words_file_;
  int32 first_extra_ = INT32_MAX;  ///< The label and the id of extra_words_[0].
  std::vector<ExtraWord> extra_words_;
  std::multimap<std::string_view, int32> extra_labels_;

  mutable std::recursive_mutex recovering_;
  mutable std::optional<LexiconSurvey> survey_;
  mutable std::optional<PhoneContexts> contexts_;
  mutable std::optional<std::vector<std::string>> phone_names_;
  mutable std::optional<std::map<int32, std::vector<Pronunciation>>> lexicon_file_;
};

}  // namespace nnetkit
