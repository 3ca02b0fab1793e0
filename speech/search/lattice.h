#pragma once

// The paths that a search has kept, as a graph of events that point back in time.
//
// Following `previous` from an event gives the best path to it. Where a worse path met that one,
// a *join* points to both, and says how much worse the other was. A path's cost is thus the best
// path's, plus the extra costs of the alternatives that it takes.

#include <functional>
#include <span>
#include <vector>

#include "matrix/view.h"

namespace nnetkit {

inline constexpr int32 kNoEvent = -1;

/// A phone begins or a word's label is passed, or both; or else two paths join.
struct Event {
  int32 previous = kNoEvent;
  int32 alternative = kNoEvent;  ///< Only in a join.
  float extra_cost = 0;          ///< Of the alternative.
  int32 frame = 0;
  int32 phone = 0;
  int32 word = 0;
};

/// Keeps the events that some path to one of `ends` passes, if that path is within `beam` of the
/// best one to the same end. Renumbers `ends`. An event always follows those that it points to.
void PruneEvents(std::vector<Event> &events, std::span<int32> ends, float beam);

struct Lattice {
  /// One of the ways to end, before they are joined.
  struct Ending {
    int32 event = kNoEvent;
    double cost = 0;
  };

  /// Joins the endings, of which there is at least one, and prunes to `beam`.
  Lattice(std::vector<Event> all_events, std::span<const Ending> endings, float beam, int32 frames);

  std::vector<Event> events;  ///< All paths begin at the first, and end at the last.
  double cost = 0;            ///< Of the best path.
  int32 num_frames = 0;
};

/// A deterministic automaton over words, which may add to their costs. It starts in state 0.
class WordScorer {
 public:
  struct Arc {
    uint64 next = 0;
    float cost = 0;
  };

  virtual ~WordScorer() = default;
  virtual Arc Follow(uint64 state, int32 word) = 0;
  virtual float FinalCost(uint64 state) = 0;
};

/// The lattice with the scorer's costs added.
Lattice Rescore(const Lattice &lattice, WordScorer &scorer, float beam);

/// Drops the paths that only repeat a better one's words, with other times or other back-offs, so
/// that a sentence counts once in the posteriors. Repeats that part and meet more than two words
/// apart may stay. Rescore does this too.
Lattice WithoutRepeats(const Lattice &lattice, float beam);

/// The best path of each of the `count` best word sequences, the best first.
std::vector<Lattice> BestSentences(const Lattice &lattice, int32 count);

/// For each event, the probability that the path passes it, where a path weighs exp(-scale * cost).
std::vector<float> EventPosteriors(const Lattice &lattice, float scale);

}  // namespace nnetkit
