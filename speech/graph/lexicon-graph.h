#pragma once

// HCL: a transducer from transition-ids to word labels, with the labels that each state can output
// next. That is OpenFst's type "olabel_lookahead", and Vosk's HCLr.fst.

#include "speech/graph/language-model.h"
#include "speech/graph/transducer.h"

namespace nnetkit {

class LexiconGraph {
 public:
  /// Errors name the file.
  explicit LexiconGraph(const MappedFile &file);

  LexiconGraph(const LexiconGraph &) = delete;
  LexiconGraph &operator=(const LexiconGraph &) = delete;

  const Transducer &Fst() const { return *fst_; }
  /// Stands in a state's labels if a final state can be reached without a word.
  int32 FinalLabel() const { return final_label_; }
  /// One more than the highest label.
  int32 LabelLimit() const { return label_limit_; }

  /// The labels that can be output next.
  LabelSet NextLabels(int32 state) const {
    const LabelRange &entry = entries_[Checked(state)];
    if (entry.begin >= 0) return {{&entry, entry.begin < entry.end ? size_t{1} : 0}};
    if (entry.end == 0) return large_sets_[~entry.begin];
    return {{ranges_.data() + ~entry.begin, static_cast<size_t>(entry.end)}};
  }
  /// If those labels have many ranges, a number that states with equal sets share; or else -1.
  int32 LargeSetOf(int32 state) const {
    const LabelRange entry = entries_[Checked(state)];
    return entry.begin < 0 && entry.end == 0 ? ~entry.begin : -1;
  }
  /// Whether any word can come next, as between words.
  bool IsOpen(int32 state) const { return open_[Checked(state)]; }

  void PrefetchLabels(int32 state) const {
    if (static_cast<uint32>(state) < entries_.size()) __builtin_prefetch(&entries_[state]);
  }

 private:
  void ReadLabelSets(ByteReader &reader);
  void TabulateLargestSets();
  void FindOpenStates();
  size_t Checked(int32 state) const {
    if (static_cast<uint32>(state) >= entries_.size()) fst_->At(state);
    return state;
  }

  std::optional<Transducer> fst_;
  int32 final_label_ = 0;
  int32 label_limit_ = 0;
  /// By state: its only range, {~first, count} of its ranges in `ranges_`, or {~number, 0} of its
  /// large set.
  std::vector<LabelRange> entries_;
  std::vector<LabelRange> ranges_;
  std::vector<LabelSet> large_sets_;
  std::vector<uint64> memberships_;  ///< By label: a bit for each of the 64 largest sets.
  std::vector<bool> open_;
};

}  // namespace nnetkit
