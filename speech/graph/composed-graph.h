#pragma once

// HCL composed with G as the search goes, with the language model's costs charged ahead of each
// word's label.
//
// After a word, a state is *free*: nothing has been charged for the next one. It stays free along
// arcs after which any word can still come, as in the word's last phones and in silence. Before
// any other arc it *commits*, by an epsilon arc, to its own history or to one that it backs off to.
// A committed state is charged -log of the probability of that history's words that it can still
// reach. So backing off happens once for each word, and paths that back off alike merge at once.

#include <atomic>
#include <memory>

#include "speech/graph/lexicon-extension.h"
#include "speech/graph/lexicon-graph.h"
#include "speech/graph/search-graph.h"

namespace nnetkit {

/// The part of a composed graph that does not depend on the language model.
struct Lexicon {
  explicit Lexicon(const MappedFile &file) : graph(file) {}

  LexiconGraph graph;
  /// Inputs that only kept the graph deterministic, and read no frame. In rising order.
  std::vector<int32> disambiguation_ids;
  LexiconExtension extension;
};

class ComposedGraph final : public SearchGraph {
 public:
  /// `large` pays for tables of lookahead costs, which all callers share.
  ComposedGraph(std::shared_ptr<const Lexicon> lexicon,
                std::shared_ptr<const LanguageModel> language_model, bool large);

  const std::string &Name() const override { return graph_.Fst().Name(); }
  GraphState Start() const override { return {graph_.Fst().Start(), language_model_->Start()}; }
  void Prefetch(GraphState state, int32 stage) const override;
  void List(GraphState state, Listing &listing) const override;
  void Follow(std::span<Crossing> crossings) const override;

 private:
  /// Null for a state of the lexicon graph itself.
  const LexiconExtension::State *ExtensionState(int32 state) const;
  bool IsOpen(int32 state) const;
  /// Appends an arc to each history that `state` can commit to. Returns the best final cost.
  float AddCommitments(GraphState state, std::vector<Arc> &arcs) const;
  /// For a committed state: sets the lookahead, and completes the arcs' costs where that is cheap.
  void ChargeArcs(int32 state, int32 history, Listing &listing) const;
  bool HasTable(int32 history) const { return history == unigram_ && !unigram_sums_.empty(); }
  void TabulateUnigrams();
  /// -log of the probability of a set's words, with that of ending where the set allows it.
  float CostOf(double probability, const LabelSet &labels, int32 history) const;
  float Lookahead(int32 state, int32 history) const;
  float ComputeLookahead(const LabelSet &labels, int32 history) const;
  void FollowOne(Crossing &crossing) const;

  std::shared_ptr<const Lexicon> lexicon_;
  const LexiconGraph &graph_;
  std::shared_ptr<const LanguageModel> language_model_;
  int32 unigram_;
  /// By label: the probability of all lower labels, without a history.
  std::vector<double> unigram_sums_;
  /// The lookahead costs of sets of many ranges: each slot has a cost, and the rest of its key.
  mutable std::vector<std::atomic<uint64>> known_lookaheads_;
};

}  // namespace nnetkit
