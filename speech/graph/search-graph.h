#pragma once

// What the search sees of a graph, whether that is stored whole or composed as the search goes.

#include <span>
#include <string>
#include <vector>

#include "speech/graph/transducer.h"

namespace nnetkit {

/// `state` and `history` identify it.
struct GraphState {
  int32 state = 0;
  int32 history = 0;    ///< The language model's part, in a composed graph.
  float lookahead = 0;  ///< The part of the next word's cost that has been charged in advance.
};

/// A graph's arcs are listed first and followed later, because following one may take a search of
/// the language model, and the beam rules most out by their acoustic cost alone. Threads may share
/// a graph.
class SearchGraph {
 public:
  /// An arc as it was listed, and then where following it leads.
  struct Crossing {
    GraphState from;
    int32 label = 0;               ///< FstArc::output, and then the word that is output, or 0.
    int32 next = 0;                ///< FstArc::next.
    float budget = kInfiniteCost;  ///< If more than this is added, `to` and `label` are not set.
    GraphState to;
    float added_cost = 0;  ///< Infinite if the arc leads nowhere; not negative if it reads a frame.
  };

  virtual ~SearchGraph() = default;

  /// For messages.
  virtual const std::string &Name() const = 0;
  virtual GraphState Start() const = 0;
  /// Appends the state's arcs, whose inputs are transition-ids or 0, and returns its final cost.
  /// An arc that reads a frame, has no label and has `next == state.state` is a self-loop.
  virtual float ListArcs(const GraphState &state, std::vector<FstArc> &arcs) const = 0;
  /// Completes each crossing. They come many at a time so that their memory is fetched together.
  virtual void Follow(std::span<Crossing> crossings) const = 0;
  /// The transducer that `GraphState::state` is in, for fetching ahead.
  virtual const Transducer &Fst() const = 0;
};

/// A graph that is stored whole, such as HCLG.fst.
class StaticGraph final : public SearchGraph {
 public:
  explicit StaticGraph(Transducer fst) : fst_(std::move(fst)) {}

  const std::string &Name() const override { return fst_.Name(); }
  GraphState Start() const override { return {fst_.Start()}; }
  float ListArcs(const GraphState &state, std::vector<FstArc> &arcs) const override {
    const Transducer::State stored = fst_.At(state.state);
    for (int64 i = 0; i < stored.arcs.size; ++i) arcs.push_back(stored.arcs[i]);
    return stored.final_cost;
  }
  void Follow(std::span<Crossing> crossings) const override {
    for (Crossing &crossing : crossings) crossing.to = {crossing.next};
  }
  const Transducer &Fst() const override { return fst_; }

 private:
  Transducer fst_;
};

}  // namespace nnetkit
