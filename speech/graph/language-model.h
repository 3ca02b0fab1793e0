#pragma once

// G: the word sequences that a search may hear, and their costs. An n-gram model, a grammar and a
// transcript are all language models.
//
// A *label* is what the lexicon graph outputs for a word, and a *word* is its id in the table of
// words. They differ where a graph's labels were renumbered and its table was not.

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "matrix/view.h"

namespace nnetkit {

/// The labels [begin, end).
struct LabelRange {
  int32 begin = 0;
  int32 end = 0;
};

/// Ranges in rising order, which do not overlap.
struct LabelSet : std::span<const LabelRange> {
  /// A set of very many ranges has a quicker test for the labels up to its end:
  /// `memberships[label] & bit`.
  const uint64 *memberships = nullptr;
  uint64 bit = 0;
};

inline bool Contains(const LabelSet &labels, int32 label) {
  if (labels.empty() || label < labels.front().begin || label >= labels.back().end) return false;
  if (labels.bit != 0) return (labels.memberships[label] & labels.bit) != 0;
  return std::ranges::upper_bound(labels, label, {}, &LabelRange::end)->begin <= label;
}

/// Never changes as far as callers can tell, so threads may share it. Errors name the file.
class LanguageModel {
 public:
  struct Arc {
    int32 word = 0;
    float cost = 0;
    int32 next = 0;
  };

  struct LabelCost {
    int32 label;
    float cost;
  };

  virtual ~LanguageModel() = default;

  virtual int32 Start() const = 0;
  virtual float FinalCost(int32 state) const = 0;
  /// Appends the arcs that read no word. Backing off is allowed even where the n-gram exists.
  virtual void AddBackoffs(int32 state, std::vector<Arc> &arcs) const = 0;
  /// The state's own arc for `label`, without backing off. If it costs more than `budget`, its
  /// `next` may be left at 0, which saves finding it.
  virtual std::optional<Arc> Follow(int32 state, int32 label, float budget = INFINITY) const = 0;
  /// Gives the state's own arcs whose labels are in `labels`, in order, and returns their
  /// number; or -1 if there are more than fit.
  virtual int32 FindFew(int32 state, const LabelSet &labels, std::span<LabelCost> found) const = 0;
  /// The total probability of the state's own arcs whose labels are in `labels`.
  virtual double Probability(int32 state, const LabelSet &labels) const = 0;
  /// The label that gives `word`, or 0 if there is none.
  virtual int32 LabelOf(int32 word) const { return word; }
  /// Hints that the state's arcs are soon read. Stage 1 reads what stage 0 has fetched.
  virtual void PrefetchState(int32 /*state*/, int32 /*stage*/) const {}
  /// Hints that an arc with this label is soon followed.
  virtual void PrefetchLabel(int32 /*label*/) const {}

  /// The state without a history, where backing off from the start ends.
  int32 Unigram() const;
};

}  // namespace nnetkit
