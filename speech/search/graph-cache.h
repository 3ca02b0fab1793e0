#pragma once

// The part of a graph that one search has lately visited, in compact arrays. A token that stays
// alive for some frames then costs no look-up in the graph or in a hash table after its first.

#include "nnet/fst/transition-model.h"
#include "speech/graph/search-graph.h"

namespace nnetkit {

class GraphCache {
 public:
  /// Until it has been followed, `next` is the graph's own, complemented, `word` is the graph's
  /// label, and `cost` lacks the language model's part unless `whole_cost`.
  struct Arc {
    float cost;
    int32 pdf;
    int32 next;
    int32 word;
    uint32 phone : 31;  ///< If the arc starts one.
    uint32 whole_cost : 1 = 0;

    bool Followed() const { return next >= 0; }
  };

  /// Its arcs that read a frame come first, and then its epsilons.
  struct Node {
    int32 first_arc = kUnlisted;
    int32 first_epsilon = 0;
    int32 end_arc = 0;
    float final_cost = 0;
    float lookahead = 0;
    GraphState state;
    int32 token = 0;  ///< For the search's own use.
  };

  struct ArcFrom {
    int32 node;
    int32 arc;
    float budget = kInfiniteCost;  ///< An arc that turns out to cost more is left unfollowed.
  };

  static constexpr int32 kUnlisted = -1;

  /// All of the graph's costs are multiplied by `graph_scale`.
  GraphCache(const SearchGraph &graph, const Transitions &transitions, float graph_scale);

  const SearchGraph &Graph() const { return graph_; }
  Node *Nodes() { return nodes_.data(); }
  const Node *Nodes() const { return nodes_.data(); }
  const Arc *Arcs() const { return arcs_.data(); }
  size_t NumNodes() const { return nodes_.size(); }

  /// The state's node, which is added if it is new.
  int32 Find(const GraphState &state);
  /// Lists the arcs of nodes that are kUnlisted. Throws, naming the graph, if one is damaged.
  void List(std::span<const int32> nodes);
  /// Follows arcs that have not been, each given once.
  void Follow(std::span<const ArcFrom> arcs);
  void Clear();

 private:
  size_t FirstSlot(uint32 hash) const { return hash & (slots_.size() - 1); }
  void Grow();
  void ListOne(int32 node);
  /// Throws unless `cost` is a number that sums can hold, or +infinity.
  float Scaled(float cost) const;

  const SearchGraph &graph_;
  const Transitions &transitions_;
  float graph_scale_;
  std::vector<Node> nodes_;
  std::vector<Arc> arcs_;
  /// Open-addressed. A slot has a state's hash, and below it the node plus 1; or is 0.
  std::vector<uint64> slots_;
  SearchGraph::Listing listing_;
  std::vector<SearchGraph::Crossing> crossings_;
};

}  // namespace nnetkit
