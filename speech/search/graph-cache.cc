// Copies states and arcs out of a graph, checking each, and fetching ahead.

#include "speech/search/graph-cache.h"

#include <algorithm>

#include "matrix/error.h"

namespace nnetkit {
namespace {

constexpr size_t kFirstSlots = 256;
/// How many items ahead memory is fetched.
constexpr size_t kFetchAhead = 8;

uint32 HashOf(const GraphState &state) {
  const uint64 key =
      uint64{static_cast<uint32>(state.state)} << 32 | static_cast<uint32>(state.history);
  return static_cast<uint32>((key ^ key >> 29) * 0x9e3779b97f4a7c15 >> 32);
}

}  // namespace

GraphCache::GraphCache(const SearchGraph &graph, const Transitions &transitions, float graph_scale)
    : graph_(graph), transitions_(transitions), graph_scale_(graph_scale), slots_(kFirstSlots) {}

void GraphCache::Clear() {
  nodes_.clear();
  arcs_.clear();
  std::ranges::fill(slots_, 0);
}

void GraphCache::Grow() {
  const std::vector<uint64> old = std::exchange(slots_, std::vector<uint64>(2 * slots_.size()));
  for (const uint64 entry : old) {
    if (entry == 0) continue;
    size_t slot = FirstSlot(entry >> 32);
    while (slots_[slot] != 0) slot = FirstSlot(slot + 1);
    slots_[slot] = entry;
  }
}

int32 GraphCache::Find(const GraphState &state) {
  if (2 * nodes_.size() >= slots_.size()) Grow();
  const uint32 hash = HashOf(state);
  size_t slot = FirstSlot(hash);
  for (; slots_[slot] != 0; slot = FirstSlot(slot + 1)) {
    if (slots_[slot] >> 32 != hash) continue;
    const int32 node = static_cast<int32>(slots_[slot]) - 1;
    const GraphState &known = nodes_[node].state;
    if (known.state == state.state && known.history == state.history) return node;
  }
  nodes_.push_back({.state = state});
  slots_[slot] = uint64{hash} << 32 | nodes_.size();
  return static_cast<int32>(nodes_.size()) - 1;
}

inline float GraphCache::Scaled(float cost) const {
  constexpr float kLargest = 1e10;
  if (!(cost > -kLargest)) {
    Fail("{} or its language model is damaged: a cost is {}", graph_.Name(), cost);
  }
  return cost < kLargest ? graph_scale_ * cost : kInfiniteCost;
}

void GraphCache::ListOne(int32 index) {
  Node &node = nodes_[index];
  graph_.List(node.state, listing_);
  const std::vector<SearchGraph::Arc> &listed = listing_.arcs;
  node.final_cost = Scaled(listing_.final_cost);
  node.lookahead = listing_.lookahead;
  if (arcs_.size() + listed.size() > INT32_MAX) Fail("the search is too wide: narrow its beam");
  node.first_arc = static_cast<int32>(arcs_.size());
  bool has_epsilons = false;
  for (const SearchGraph::Arc &arc : listed) {
    if (static_cast<uint32>(arc.input) >= transitions_.size()) {
      Fail("{} is another model's graph: it has the transition-id {}, and this model has {}",
           graph_.Name(), arc.input, transitions_.size() - 1);
    }
    if (arc.next < 0) Fail("{} is damaged: an arc leads to the state {}", graph_.Name(), arc.next);
    has_epsilons |= arc.input == 0;
    if (arc.input == 0) continue;
    const Transition &transition = transitions_[arc.input];
    const bool loops = arc.next == node.state.state && arc.output == 0;
    arcs_.push_back({Scaled(arc.cost), transition.pdf, loops ? index : ~arc.next, arc.output,
                     static_cast<uint32>(transition.StartsPhone() ? transition.phone : 0),
                     arc.whole_cost});
  }
  node.first_epsilon = static_cast<int32>(arcs_.size());
  for (size_t i = 0; has_epsilons && i < listed.size(); ++i) {
    const SearchGraph::Arc &arc = listed[i];
    if (arc.input == 0)
      arcs_.push_back({Scaled(arc.cost), 0, ~arc.next, arc.output, 0, arc.whole_cost});
  }
  node.end_arc = static_cast<int32>(arcs_.size());
}

void GraphCache::List(std::span<const int32> nodes) {
  constexpr size_t kStages = SearchGraph::kPrefetchStages, kNodesPerStage = 4;
  for (size_t i = 0; i < nodes.size() + kStages * kNodesPerStage; ++i) {
    for (int32 stage = 0; stage <= int32{kStages}; ++stage) {
      const size_t at = i - stage * kNodesPerStage;
      if (at >= nodes.size()) continue;
      stage == kStages ? ListOne(nodes[at]) : graph_.Prefetch(nodes_[nodes[at]].state, stage);
    }
  }
}

void GraphCache::Follow(std::span<const ArcFrom> arcs) {
  crossings_.clear();
  for (const auto [node, index, budget] : arcs) {
    const Arc &arc = arcs_[index];
    crossings_.push_back({nodes_[node].state, nodes_[node].lookahead, arc.word, ~arc.next,
                          arc.whole_cost != 0,
                          arc.whole_cost ? kInfiniteCost : (budget - arc.cost) / graph_scale_});
  }
  graph_.Follow(crossings_);
  const auto affordable = [&](size_t i) {
    return crossings_[i].added_cost != kInfiniteCost &&
           crossings_[i].added_cost <= crossings_[i].budget;
  };
  for (size_t i = 0; i < arcs.size(); ++i) {
    if (i + kFetchAhead < arcs.size() && affordable(i + kFetchAhead)) {
      __builtin_prefetch(&slots_[FirstSlot(HashOf(crossings_[i + kFetchAhead].to))]);
    }
    Arc &arc = arcs_[arcs[i].arc];
    arc.cost += Scaled(crossings_[i].added_cost);
    arc.whole_cost = 1;
    if (!affordable(i)) continue;
    arc.word = crossings_[i].label;
    arc.next = Find(crossings_[i].to);
  }
}

}  // namespace nnetkit
