#pragma once

// Swaps the graph's language model for a larger one, in a lattice.

#include <map>

#include "speech/graph/const-arpa.h"
#include "speech/graph/language-model.h"
#include "speech/search/lattice.h"

namespace nnetkit {

/// For one lattice. It adds scale * (the new model's cost - the old one's). A word that either
/// model lacks, such as an extra word, keeps its cost.
class Rescorer final : public WordScorer {
 public:
  /// The old model's labels are words.
  Rescorer(const LanguageModel &old_model, const ConstArpa &new_model, float scale);

  Arc Follow(uint64 state, int32 word) override;
  float FinalCost(uint64 state) override;

 private:
  /// The old model's state, and the new one's history, with the oldest word first.
  using State = std::pair<int32, std::vector<int32>>;

  uint64 Number(State state);
  /// Backs off until the old model has `word`, or can end if `word` is 0.
  std::optional<LanguageModel::Arc> OldArc(int32 state, int32 word) const;
  Arc ComputeArc(State state, int32 word);

  const LanguageModel &old_model_;
  const ConstArpa &new_model_;
  float scale_;
  std::map<State, uint64> numbers_;
  std::vector<const State *> states_;
  std::map<std::pair<uint64, int32>, Arc> arcs_;
};

}  // namespace nnetkit
