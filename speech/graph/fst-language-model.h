#pragma once

// A language model that is a plain transducer from labels to words: a "const" or "vector" G.fst or
// Gr.fst, a grammar or a transcript.

#include "speech/graph/transducer.h"
#include "speech/graph/word-arcs.h"

namespace nnetkit {

/// An arc backs off if its input is epsilon, or is Kaldi's #0, which outputs no word.
class FstLanguageModel final : public LanguageModel {
 public:
  /// Each state's arcs are in the order of their inputs, and no two read the same label.
  explicit FstLanguageModel(Transducer fst);

  int32 Start() const override { return fst_.Start(); }
  float FinalCost(int32 state) const override { return fst_.At(state).final_cost; }
  void AddBackoffs(int32 state, std::vector<Arc> &arcs) const override;
  std::optional<Arc> Follow(int32 state, int32 label, float budget) const override;
  int32 FindFew(int32 state, const LabelSet &labels, std::span<LabelCost> found) const override;
  double Probability(int32 state, const LabelSet &labels) const override;
  int32 LabelOf(int32 word) const override;

 private:
  /// The arcs that come first and output nothing. A file that is sorted by output has #0 there.
  static int64 NumLeadingBackoffs(const Transducer::State &state);
  WordArcs WordArcsOf(const Transducer::State &state) const;

  Transducer fst_;
  int32 backoff_label_ = 0;
  ArcSums sums_;
  mutable std::once_flag labels_found_;
  mutable std::vector<std::pair<int32, int32>> word_labels_;  ///< In order.
};

}  // namespace nnetkit
