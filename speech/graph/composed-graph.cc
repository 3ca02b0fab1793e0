// Lists and follows the arcs of HCL composed with G.
//
// GraphState::history is a state g of the language model if free, and ~g if committed. An arc that
// commits to g has the label ~g.

#include "speech/graph/composed-graph.h"

#include <algorithm>
#include <array>
#include <bit>

#include "matrix/error.h"
#include "speech/graph/word-arcs.h"

namespace nnetkit {
namespace {

constexpr int32 kLookaheadSlotBits = 18;

}  // namespace

ComposedGraph::ComposedGraph(std::shared_ptr<const Lexicon> lexicon,
                             std::shared_ptr<const LanguageModel> language_model, bool large)
    : lexicon_(std::move(lexicon)),
      graph_(lexicon_->graph),
      language_model_(std::move(language_model)),
      known_lookaheads_(large ? 1 << kLookaheadSlotBits : 0) {}

inline const LexiconExtension::State *ComposedGraph::ExtensionState(int32 state) const {
  const auto index = static_cast<uint64>(int64{state} - Fst().NumStates());
  return index < lexicon_->extension.states.size() ? &lexicon_->extension.states[index] : nullptr;
}

inline bool ComposedGraph::IsOpen(int32 state) const {
  const LexiconExtension::State *added = ExtensionState(state);
  return added != nullptr ? added->next_labels.end == 0 : graph_.IsOpen(state);
}

float ComposedGraph::AddCommitments(const GraphState &state, std::vector<FstArc> &arcs) const {
  constexpr size_t kMostHistories = 1000;
  thread_local std::vector<LanguageModel::Arc> histories;
  histories.assign(1, {0, 0, state.history});
  float final_cost = kInfiniteCost;
  for (size_t i = 0; i < histories.size(); ++i) {
    const LanguageModel::Arc history = histories[i];
    if (history.next < 0 || i == kMostHistories) {
      Fail("the language model beside {} is damaged, or its epsilons form a cycle", Name());
    }
    arcs.push_back({0, ~history.next, history.cost, state.state});
    final_cost = std::min(final_cost, history.cost + language_model_->FinalCost(history.next));
    const size_t known = histories.size();
    language_model_->AddBackoffs(history.next, histories);
    for (size_t j = known; j < histories.size(); ++j) histories[j].cost += history.cost;
  }
  return final_cost;
}

inline bool ComposedGraph::LeadsToAny(const FstArc &arc, MappedArray<int32> words) const {
  if (arc.output != 0) return FindLabel(words, arc.output) >= 0;
  const LabelSet labels = graph_.NextLabels(arc.next);
  bool found = false;
  ForEachRun(words, labels, [&](int64, int64) { return !(found = true); });
  return found || Contains(labels, graph_.FinalLabel());
}

float ComposedGraph::ListArcs(const GraphState &state, std::vector<FstArc> &arcs) const {
  const LexiconExtension::State *added = ExtensionState(state.state);
  const Transducer::State stored =
      added == nullptr ? Fst().At(state.state)
                       : Transducer::State{kInfiniteCost,
                                           {reinterpret_cast<const char *>(added->arcs.data()),
                                            std::ssize(added->arcs)}};
  const std::vector<int32> &disambiguation = lexicon_->disambiguation_ids;
  const bool free = state.history >= 0, open = IsOpen(state.state);
  // Most histories have few words left here, and most arcs lead to none of them.
  std::array<int32, 16> words;
  int32 num_words = -1;
  if (!free && added == nullptr && stored.arcs.size > 2) {
    num_words = language_model_->FindFew(~state.history, graph_.NextLabels(state.state), words);
  }
  const MappedArray<int32> few_words = {reinterpret_cast<const char *>(words.data()), num_words};
  bool must_commit = false;
  for (int64 i = 0; i < stored.arcs.size; ++i) {
    FstArc arc = stored.arcs[i];
    if (arc.output < 0) Fail("{} is damaged: an arc has the label {}", Name(), arc.output);
    const bool stays_free = open && arc.output == 0 && IsOpen(arc.next);
    must_commit |= !stays_free;
    if (stays_free != free) continue;
    if (num_words >= 0 && arc.next != state.state && !LeadsToAny(arc, few_words)) continue;
    if (!disambiguation.empty() && arc.input >= disambiguation[0] &&
        std::ranges::binary_search(disambiguation, arc.input)) {
      arc.input = 0;
    }
    arcs.push_back(arc);
  }

  const bool is_final = stored.final_cost != kInfiniteCost;
  if (!free) {
    if (open || !is_final) return kInfiniteCost;
    return stored.final_cost + language_model_->FinalCost(~state.history) - state.lookahead;
  }
  if (!must_commit && !is_final) return kInfiniteCost;
  const auto &entries = lexicon_->extension.entries;
  if (const auto entry = entries.find(state.state); entry != entries.end()) {
    arcs.push_back({.next = entry->second});
  }
  return stored.final_cost + AddCommitments(state, arcs);
}

float ComposedGraph::ComputeLookahead(LabelSet labels, int32 history) const {
  double probability = language_model_->Probability(history, labels);
  if (Contains(labels, graph_.FinalLabel())) {
    probability += std::exp(-language_model_->FinalCost(history));
  }
  return probability > 0 ? -std::log(static_cast<float>(probability)) : kInfiniteCost;
}

float ComposedGraph::Lookahead(int32 state, int32 history) const {
  constexpr size_t kManyRanges = 8;
  constexpr int32 kHistoryBits = 26, kSetBits = 23;  // With a mark, these fill a slot's 32 + 18.
  const LexiconExtension::State *added = ExtensionState(state);
  if (added != nullptr) return ComputeLookahead({&added->next_labels, 1}, history);
  const LabelSet labels = graph_.NextLabels(state);
  if (labels.size() < kManyRanges || known_lookaheads_.empty() || history >> kHistoryBits != 0 ||
      graph_.SetNumber(labels) >> kSetBits != 0) {
    return ComputeLookahead(labels, history);
  }
  // The slot and its tag together give the whole key, so a cost that is found is always the right
  // one, and results do not depend on what other callers have done.
  const uint64 key = graph_.SetNumber(labels) << kHistoryBits | history;
  const uint64 tag = key >> kLookaheadSlotBits | uint64{1} << 31;
  const uint64 hash = key ^ (tag * 0x9e3779b97f4a7c15 >> 40);
  std::atomic<uint64> &slot = known_lookaheads_[hash & (known_lookaheads_.size() - 1)];
  if (const uint64 known = slot.load(std::memory_order_relaxed); known >> 32 == tag) {
    return std::bit_cast<float>(static_cast<uint32>(known));
  }
  const float cost = ComputeLookahead(labels, history);
  slot.store(tag << 32 | std::bit_cast<uint32>(cost), std::memory_order_relaxed);
  return cost;
}

void ComposedGraph::FollowOne(Crossing &crossing) const {
  constexpr float kRounding = 0.01f;
  const GraphState &from = crossing.from;
  if (crossing.label > 0) {
    const auto arc = language_model_->Follow(~from.history, crossing.label,
                                             from.lookahead + crossing.budget + kRounding);
    crossing.added_cost = arc ? arc->cost - from.lookahead : kInfiniteCost;
    if (!arc) return;
    if (arc->next < 0) Fail("the language model beside {} is damaged", Name());
    crossing.label = arc->word;
    crossing.to = {crossing.next, arc->next};
    return;
  }
  const int32 history = crossing.label < 0 ? std::exchange(crossing.label, 0) : from.history;
  crossing.to = {crossing.next, history, history < 0 ? Lookahead(crossing.next, ~history) : 0};
  crossing.added_cost = crossing.to.lookahead - from.lookahead;
}

void ComposedGraph::Follow(std::span<Crossing> crossings) const {
  constexpr size_t kAhead = 8;
  for (size_t i = 0; i < crossings.size(); ++i) {
    if (i + kAhead < crossings.size()) {
      const Crossing &later = crossings[i + kAhead];
      if (later.from.history < 0 && later.label == 0) graph_.PrefetchLabels(later.next);
    }
    FollowOne(crossings[i]);
  }
}

}  // namespace nnetkit
