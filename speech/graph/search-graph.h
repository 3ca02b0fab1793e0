#pragma once

// What the search sees of a graph, whether that is stored whole or composed as the search goes.

#include <span>
#include <string>
#include <vector>

#include "speech/graph/transducer.h"

namespace nnetkit {

struct GraphState {
  int32 state = 0;
  int32 history = 0;  ///< The language model's part, in a composed graph.
};

/// A graph's arcs are listed first and followed later, because following one may take a search of
/// the language model, and the beam rules most out by their acoustic cost alone. Threads may share
/// a graph.
class SearchGraph {
 public:
  /// Its input is a transition-id or 0. It is a self-loop if it reads a frame, has no label and has
  /// its own state's `state` as `next`.
  struct Arc : FstArc {
    /// Otherwise following it adds a cost, which is not negative if it reads a frame.
    bool whole_cost = true;
  };

  struct Listing {
    std::vector<Arc> arcs;
    float final_cost = 0;
    float lookahead = 0;  ///< The part of the next word's cost that paths have paid on arriving.
  };

  /// An arc as it was listed, and then where following it leads.
  struct Crossing {
    GraphState from;
    float lookahead = 0;  ///< As listed for `from`.
    int32 label = 0;      ///< FstArc::output, and then the word that is output, or 0.
    int32 next = 0;       ///< FstArc::next.
    bool whole_cost = false;
    float budget = kInfiniteCost;  ///< If more than this is added, `to` and `label` are not set.
    GraphState to;
    float added_cost = 0;  ///< Infinite if the arc leads nowhere.
  };

  /// Listing a state reads a chain of this many places, each of which tells where the next is.
  static constexpr int32 kPrefetchStages = 4;

  virtual ~SearchGraph() = default;

  /// For messages.
  virtual const std::string &Name() const = 0;
  virtual GraphState Start() const = 0;
  /// Hints that the state is soon listed. Each stage reads what the one before has fetched.
  virtual void Prefetch(GraphState state, int32 stage) const = 0;
  virtual void List(GraphState state, Listing &listing) const = 0;
  /// Completes each crossing. They come many at a time so that their memory is fetched together.
  virtual void Follow(std::span<Crossing> crossings) const = 0;
};

/// A graph that is stored whole, such as HCLG.fst.
class StaticGraph final : public SearchGraph {
 public:
  explicit StaticGraph(Transducer fst) : fst_(std::move(fst)) {}

  const std::string &Name() const override { return fst_.Name(); }
  GraphState Start() const override { return {fst_.Start()}; }
  void Prefetch(GraphState state, int32 stage) const override {
    if (stage == 0) fst_.PrefetchState(state.state);
    if (stage == 2) fst_.PrefetchArcs(state.state);
  }
  void List(GraphState state, Listing &listing) const override {
    const Transducer::State stored = fst_.At(state.state);
    listing.arcs.clear();
    for (int64 i = 0; i < stored.arcs.size; ++i) listing.arcs.push_back({stored.arcs[i]});
    listing.final_cost = stored.final_cost;
  }
  void Follow(std::span<Crossing> crossings) const override {
    for (Crossing &crossing : crossings) crossing.to = {crossing.next};
  }

 private:
  Transducer fst_;
};

}  // namespace nnetkit
