#pragma once

// A back-off language model in OpenFst's "ngram" layout, read in place.
//
// Its states form a tree of reversed histories: a child of the root is the newest word, and each
// level down is one word older. States are numbered breadth first, so 0 is the unigram state and 1
// the start, and a state backs off to its parent.

#include "speech/graph/word-arcs.h"

namespace nnetkit {

class NgramModel final : public LanguageModel {
 public:
  /// `reader` stands after the header. Errors give the cause alone.
  NgramModel(MappedFile file, ByteReader &reader);

  int32 Start() const override { return 1; }
  float FinalCost(int32 state) const override;
  void AddBackoffs(int32 state, std::vector<Arc> &arcs) const override;
  std::optional<Arc> Follow(int32 state, int32 label, float budget) const override;
  int32 FindFew(int32 state, const LabelSet &labels, std::span<LabelCost> found) const override;
  double Probability(int32 state, const LabelSet &labels) const override;
  void PrefetchState(int32 state, int32 stage) const override;
  void PrefetchLabel(int32 label) const override;

 private:
  static constexpr int32 kHighestOrder = 32;

  /// What the file's bitmaps say of a state. Its children and arcs end where the next state's
  /// begin.
  struct StateIndex {
    int32 parent = 0;
    int32 first_child = 0;
    int32 first_arc = 0;
    int32 final_index = -1;
  };

  void IndexTree(MappedArray<uint64> bitmap);
  void IndexArcs(MappedArray<uint64> bitmap);
  void IndexFinals(MappedArray<uint64> bitmap);
  void IndexBigramStates();
  int32 NumStates() const { return static_cast<int32>(states_.size()) - 1; }
  WordArcs ArcsOf(int32 state) const;
  /// The state whose history has `word` before that of `state`, or -1.
  int32 Child(int32 state, int32 word) const;
  /// The file stores no destinations: an arc leads to the longest history that has a state.
  int32 Destination(int32 state, int32 word) const;

  MappedFile file_;
  std::vector<StateIndex> states_;
  std::vector<int32> bigram_states_;  ///< Child(0, word), by word.
  MappedArray<int32> oldest_words_;   ///< By state.
  MappedArray<float> backoff_costs_;
  MappedArray<float> final_costs_;
  WordArcs arcs_;
  std::optional<ArcSums> sums_;
};

}  // namespace nnetkit
