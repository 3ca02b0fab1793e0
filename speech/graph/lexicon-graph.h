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

  const Transducer &Fst() const { return *fst_; }
  /// Stands in a state's labels if a final state can be reached without a word.
  int32 FinalLabel() const { return final_label_; }
  /// One more than the highest label.
  int32 LabelLimit() const { return label_limit_; }

  /// The labels that can be output next. States with many ranges share them if they are equal, so
  /// the address of the first range identifies the set.
  LabelSet NextLabels(int32 state) const {
    const LabelRange &entry = entries_[Checked(state)];
    if (entry.begin >= 0) return {&entry, entry.begin < entry.end ? size_t{1} : 0};
    return {ranges_.data() + ~entry.begin, static_cast<size_t>(entry.end)};
  }
  /// A number for a set of several ranges, which equal sets of many ranges share.
  int64 SetNumber(LabelSet labels) const { return labels.data() - ranges_.data(); }
  /// Whether any word can come next, as between words.
  bool IsOpen(int32 state) const { return open_[Checked(state)]; }

  void PrefetchLabels(int32 state) const {
    if (static_cast<uint32>(state) < entries_.size()) __builtin_prefetch(&entries_[state]);
  }

 private:
  void ReadLabelSets(ByteReader &reader);
  size_t Checked(int32 state) const {
    if (static_cast<uint32>(state) >= entries_.size()) fst_->At(state);
    return state;
  }

  std::optional<Transducer> fst_;
  int32 final_label_ = 0;
  int32 label_limit_ = 0;
  /// By state: its only range, or {~first, count} of its ranges in `ranges_`.
  std::vector<LabelRange> entries_;
  std::vector<LabelRange> ranges_;
  std::vector<bool> open_;
};

}  // namespace nnetkit
