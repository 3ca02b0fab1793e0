// Lists and follows the arcs of HCL composed with G.
//
// GraphState::history is a state g of the language model if free, and ~g if committed. An arc that
// commits to g has the label ~g.

#include "speech/graph/composed-graph.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>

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
      unigram_(language_model_->Unigram()),
      known_lookaheads_(large ? 1 << kLookaheadSlotBits : 0) {
  if (large) TabulateUnigrams();
}

void ComposedGraph::TabulateUnigrams() {
  constexpr int32 kLabelsAtOnce = 4096;
  std::vector<LanguageModel::LabelCost> words(kLabelsAtOnce);
  unigram_sums_.assign(graph_.LabelLimit() + 1, 0);
  for (int32 first = 0; first < graph_.LabelLimit(); first += kLabelsAtOnce) {
    const LabelRange range = {first, std::min(first + kLabelsAtOnce, graph_.LabelLimit())};
    const int32 count = language_model_->FindFew(unigram_, {{&range, 1}}, words);
    for (int32 label = first, i = 0; label < range.end; ++label) {
      const double before = unigram_sums_[label];
      const bool has_arc = i < count && words[i].label == label;
      // A probability that is lost in rounding must not make its word impossible.
      unigram_sums_[label + 1] =
          before +
          (has_arc ? std::max<double>(std::exp(-words[i++].cost), before * DBL_EPSILON) : 0);
    }
  }
}

inline const LexiconExtension::State *ComposedGraph::ExtensionState(int32 state) const {
  const auto index = static_cast<uint64>(int64{state} - graph_.Fst().NumStates());
  return index < lexicon_->extension.states.size() ? &lexicon_->extension.states[index] : nullptr;
}

inline bool ComposedGraph::IsOpen(int32 state) const {
  const LexiconExtension::State *added = ExtensionState(state);
  return added != nullptr ? added->next_labels.end == 0 : graph_.IsOpen(state);
}

float ComposedGraph::AddCommitments(GraphState state, std::vector<Arc> &arcs) const {
  constexpr size_t kMostHistories = 1000;
  thread_local std::vector<LanguageModel::Arc> histories;
  histories.assign(1, {0, 0, state.history});
  float final_cost = kInfiniteCost;
  for (size_t i = 0; i < histories.size(); ++i) {
    const LanguageModel::Arc history = histories[i];
    if (history.next < 0 || i == kMostHistories) {
      Fail("the language model beside {} is damaged, or its epsilons form a cycle", Name());
    }
    arcs.push_back({{0, ~history.next, history.cost, state.state}, false});
    final_cost = std::min(final_cost, history.cost + language_model_->FinalCost(history.next));
    const size_t known = histories.size();
    language_model_->AddBackoffs(history.next, histories);
    for (size_t j = known; j < histories.size(); ++j) histories[j].cost += history.cost;
  }
  return final_cost;
}

void ComposedGraph::Prefetch(GraphState state, int32 stage) const {
  if (ExtensionState(state.state) != nullptr) return;
  const bool free = state.history >= 0;
  if (stage < 2) {
    language_model_->PrefetchState(free ? state.history : ~state.history, stage);
    if (stage == 1) return graph_.Fst().PrefetchArcs(state.state);
    graph_.Fst().PrefetchState(state.state);
    return graph_.PrefetchLabels(state.state);
  }
  const bool has_table = HasTable(~state.history);
  if (free || (stage == 3 && !has_table)) return;
  const MappedArray<FstArc> arcs = graph_.Fst().At(state.state).arcs;
  for (int64 i = 0; i < arcs.size; ++i) {
    const FstArc arc = arcs[i];
    if (arc.output != 0) {
      if (has_table && static_cast<uint32>(arc.output) < unigram_sums_.size())
        __builtin_prefetch(&unigram_sums_[arc.output]);
    } else if (stage == 2) {
      graph_.PrefetchLabels(arc.next);
    } else if (graph_.LargeSetOf(arc.next) < 0) {
      for (const auto [begin, end] : graph_.NextLabels(arc.next)) {
        __builtin_prefetch(&unigram_sums_[begin]);
        __builtin_prefetch(&unigram_sums_[end]);
      }
    }
  }
}

// Flattened, or GCC calls emplace_back for each arc.
[[gnu::flatten]] void ComposedGraph::List(GraphState state, Listing &listing) const {
  const LexiconExtension::State *added = ExtensionState(state.state);
  const Transducer::State stored =
      added == nullptr ? graph_.Fst().At(state.state)
                       : Transducer::State{kInfiniteCost,
                                           {reinterpret_cast<const char *>(added->arcs.data()),
                                            std::ssize(added->arcs)}};
  const std::vector<int32> &disambiguation = lexicon_->disambiguation_ids;
  const bool free = state.history >= 0, open = IsOpen(state.state);
  bool must_commit = false;
  listing.arcs.clear();
  for (int64 i = 0; i < stored.arcs.size; ++i) {
    FstArc arc = stored.arcs[i];
    if (arc.output < 0) Fail("{} is damaged: an arc has the label {}", Name(), arc.output);
    const bool stays_free = open && arc.output == 0 && IsOpen(arc.next);
    must_commit |= !stays_free;
    if (stays_free != free) continue;
    if (!disambiguation.empty() && arc.input >= disambiguation[0] &&
        std::ranges::binary_search(disambiguation, arc.input)) {
      arc.input = 0;
    }
    listing.arcs.push_back({arc, free});
  }

  const bool is_final = stored.final_cost != kInfiniteCost;
  listing.final_cost = kInfiniteCost;
  listing.lookahead = 0;
  if (!free) {
    ChargeArcs(state.state, ~state.history, listing);
    if (open || !is_final) return;
    listing.final_cost =
        stored.final_cost + language_model_->FinalCost(~state.history) - listing.lookahead;
  } else if (must_commit || is_final) {
    const auto &entries = lexicon_->extension.entries;
    if (const auto entry = entries.find(state.state); entry != entries.end()) {
      listing.arcs.push_back({{.next = entry->second}});
    }
    listing.final_cost = stored.final_cost + AddCommitments(state, listing.arcs);
  }
}

void ComposedGraph::ChargeArcs(int32 state, int32 history, Listing &listing) const {
  // `cost_of` gives all that an arc has paid of the next word's cost, or nothing if it is not
  // known.
  const auto charge = [&](const auto &cost_of) {
    size_t count = 0;
    for (Arc arc : listing.arcs) {
      const bool loops = arc.next == state && arc.output == 0;
      if (const std::optional<float> cost = loops ? listing.lookahead : cost_of(arc)) {
        if (*cost == kInfiniteCost) continue;
        arc.cost += *cost - listing.lookahead;
        arc.whole_cost = true;
      }
      listing.arcs[count++] = arc;
    }
    listing.arcs.resize(count);
  };
  const bool is_added = ExtensionState(state) != nullptr;
  if (!is_added && HasTable(history)) {
    listing.lookahead = Lookahead(state, history);
    return charge([&](const Arc &arc) -> std::optional<float> {
      if (arc.output == 0) return Lookahead(arc.next, history);
      if (arc.output >= graph_.LabelLimit()) return std::nullopt;
      constexpr double kLeastExact = 1e-10;  // A smaller difference has lost too many digits.
      const double sum = unigram_sums_[arc.output + 1],
                   probability = sum - unigram_sums_[arc.output];
      if (!(probability > kLeastExact * sum)) return std::nullopt;
      return -std::log(static_cast<float>(probability));
    });
  }

  // Most histories have few words left here, and most arcs lead to none of them.
  constexpr size_t kFewWords = 64;
  std::array<LanguageModel::LabelCost, kFewWords> words;
  const int32 count =
      is_added ? -1 : language_model_->FindFew(history, graph_.NextLabels(state), words);
  if (count < 0) {
    listing.lookahead = Lookahead(state, history);
    return charge([](const Arc &) { return std::optional<float>(); });
  }
  std::array<float, kFewWords> probabilities;
  double total = 0;
  for (int32 i = 0; i < count; ++i) total += probabilities[i] = std::exp(-words[i].cost);
  listing.lookahead = CostOf(total, graph_.NextLabels(state), history);
  const MappedArray<int32> labels = {reinterpret_cast<const char *>(words.data()), count,
                                     sizeof words[0]};
  charge([&](const Arc &arc) -> std::optional<float> {
    if (arc.output != 0) {
      const int64 position = FindLabel(labels, arc.output);
      return position < 0 ? kInfiniteCost : words[position].cost;
    }
    const LabelSet next_labels = graph_.NextLabels(arc.next);
    double sum = 0;
    ForEachRun(labels, next_labels, [&](int64 first, int64 end) {
      for (int64 i = first; i < end; ++i) sum += probabilities[i];
      return true;
    });
    return CostOf(sum, next_labels, history);
  });
}

inline float ComposedGraph::CostOf(double probability, const LabelSet &labels,
                                   int32 history) const {
  if (Contains(labels, graph_.FinalLabel())) {
    probability += std::exp(-language_model_->FinalCost(history));
  }
  return probability > 0 ? -std::log(static_cast<float>(probability)) : kInfiniteCost;
}

float ComposedGraph::ComputeLookahead(const LabelSet &labels, int32 history) const {
  if (!HasTable(history) || labels.empty() || labels.back().end > graph_.LabelLimit()) {
    return CostOf(language_model_->Probability(history, labels), labels, history);
  }
  double probability = 0;
  for (const auto [begin, end] : labels) probability += unigram_sums_[end] - unigram_sums_[begin];
  return CostOf(probability, labels, history);
}

float ComposedGraph::Lookahead(int32 state, int32 history) const {
  constexpr int32 kHistoryBits = 26, kSetBits = 23;  // With a mark, these fill a slot's 32 + 18.
  const LexiconExtension::State *added = ExtensionState(state);
  if (added != nullptr) return ComputeLookahead({{&added->next_labels, 1}}, history);
  const LabelSet labels = graph_.NextLabels(state);
  const int64 set = graph_.LargeSetOf(state);
  if (set < 0 || known_lookaheads_.empty() || history >> kHistoryBits != 0 ||
      set >> kSetBits != 0) {
    return ComputeLookahead(labels, history);
  }
  // The slot and its tag together give the whole key, so a cost that is found is always the right
  // one, and results do not depend on what other callers have done.
  const uint64 key = set << kHistoryBits | history;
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
  const int32 history =
      crossing.label < 0 ? std::exchange(crossing.label, 0) : crossing.from.history;
  if (crossing.label == 0) {
    crossing.to = {crossing.next, history};
    if (!crossing.whole_cost)
      crossing.added_cost = Lookahead(crossing.next, ~history) - crossing.lookahead;
    return;
  }
  const auto arc = language_model_->Follow(~history, crossing.label,
                                           crossing.lookahead + crossing.budget + kRounding);
  if (!arc) {
    crossing.added_cost = kInfiniteCost;
    return;
  }
  if (arc->next < 0) Fail("the language model beside {} is damaged", Name());
  if (!crossing.whole_cost) crossing.added_cost = arc->cost - crossing.lookahead;
  crossing.label = arc->word;
  crossing.to = {crossing.next, arc->next};
}

void ComposedGraph::Follow(std::span<Crossing> crossings) const {
  constexpr size_t kAhead = 8;
  for (size_t i = 0; i < crossings.size() + kAhead; ++i) {
    if (i < crossings.size()) {
      const Crossing &later = crossings[i];
      if (later.label > 0) language_model_->PrefetchLabel(later.label);
      if (later.label == 0 && !later.whole_cost) graph_.PrefetchLabels(later.next);
    }
    if (i >= kAhead) FollowOne(crossings[i - kAhead]);
  }
}

}  // namespace nnetkit
