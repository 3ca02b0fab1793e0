#pragma once

// Viterbi beam search of a graph, one frame of scores at a time.
//
//   token   the best path to a state of the graph, at the current frame
//   cost    minus a log-probability; a token's is counted from the frame's best
//   beam    tokens that cost more than this are dropped
//   event   what a path leaves in the lattice: see lattice.h

#include "matrix/matrix.h"
#include "speech/search/graph-cache.h"
#include "speech/search/lattice.h"

namespace nnetkit {

struct SearchLimits {
  float beam = 16;
  /// The beam narrows to keep no more tokens than `max_active`, and widens to keep `min_active`.
  int32 max_active = INT32_MAX;
  int32 min_active = 200;
  /// Paths that are this much worse than the best stay in the lattice.
  float lattice_beam = 6;
  float acoustic_scale = 1;
  float graph_scale = 1;
};

/// For one thread at a time. The graph and the transitions must outlive it.
class Search {
 public:
  Search(const SearchGraph &graph, const Transitions &transitions, const SearchLimits &limits);

  /// Begins another utterance.
  void Restart();
  /// Takes a row of log-likelihoods, by pdf, for each frame. A frame that no path can read, as
  /// after the end of a grammar without silence, changes no token. `future_scores`, of the same
  /// shape, may guess how well a path can go on after each; only pruning counts those.
  void Advance(ConstMatrixView scores, ConstMatrixView future_scores = {});

  int32 NumFrames() const { return num_frames_; }
  /// How much more the best path costs if it must end now. Infinite if none can.
  float CostOfEnding() const;
  /// The best path so far, whether or not it can end, from the frame `from` or just before it.
  /// It has no joins, and its events do not point to each other.
  std::vector<Event> BestPath(int32 from = 0) const;
  /// With `ended`, the paths that end in a final state, or all if none does.
  Lattice GetLattice(bool ended) const;

 private:
  struct Token {
    float PathCost() const { return cost - future_cost; }

    int32 node;
    float cost;  ///< With `future_cost`.
    int32 event;
    float future_cost = 0;
  };

  /// A path that reached a node after that node's token had gone along its epsilons.
  struct Latecomer {
    Token token;
    int32 hops;
  };

  void ReadFrame();
  void Prune();
  void FollowEpsilons();
  void SendAlongEpsilons(Token token, int32 hops, size_t num_sent);
  /// Lists the nodes of tokens_[first...], and follows their epsilons.
  void ListNewNodes(size_t first);
  void LimitMemory();

  /// The event that a path has after taking `arc`.
  int32 Pass(const GraphCache::Arc &arc, int32 event);
  /// The token at `node` among tokens_, or null.
  Token *TokenAt(int32 node);
  /// Brings a path along `arc`. Returns it as it arrived, with kNoEvent if it was dropped.
  Token Arrive(const GraphCache::Arc &arc, float cost, float future_cost, int32 event);

  GraphCache cache_;
  SearchLimits limits_;
  std::vector<Token> tokens_;
  std::vector<Event> events_;
  int32 num_frames_ = 0;
  double best_cost_ = 0;  ///< What has been taken off the tokens' costs.
  float cutoff_ = 0;      ///< The beam, as max_active and min_active have changed it.
  size_t events_limit_ = 0;

  // Kept between frames only for their memory.
  std::vector<Token> old_tokens_;
  std::vector<GraphCache::ArcFrom> new_arcs_;
  std::vector<Token> waiting_;
  std::vector<int32> new_nodes_;
  Vector acoustic_costs_;  ///< By pdf, with `future_costs_`.
  Vector future_costs_;
  Vector costs_;
  std::vector<Latecomer> latecomers_;
};

}  // namespace nnetkit
