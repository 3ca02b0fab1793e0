#pragma once

// The transition-ids of any phone in any context, for a chain model: a phone takes its forward
// transition once, and then its self-loop any number of times.

#include <map>
#include <optional>
#include <tuple>

#include "nnet/fst/transition-model.h"
#include "speech/lexicon/pronunciation.h"
#include "speech/lexicon/tree.h"

namespace nnetkit {

/// By (left phone, phone): the forward transition-id. A left phone of 0 starts the utterance.
using SeenContexts = std::map<std::pair<int32, int32>, int32>;

class PhoneContexts {
 public:
  /// What either transition costs.
  static constexpr float kTransitionCost = 0.6931472f;

  /// Both throw unless each phone's HMM has one state, with a self-loop.
  PhoneContexts(const Transitions &transitions, Phones phones, Tree tree);
  PhoneContexts(const Transitions &transitions, Phones phones, SeenContexts seen);

  /// Whether `right` matters.
  bool LooksRight() const { return tree_ && tree_->LooksRight(); }
  /// Without a tree, a context that was never seen takes the nearest one: the same sounds in other
  /// places of a word, or else the phone's most usual transition.
  int32 Forward(int32 left, int32 phone, int32 right = 0) const;
  int32 SelfLoop(int32 forward) const { return self_loops_[forward]; }

 private:
  void IndexTransitions(const Transitions &transitions);
  /// The phone's forward transition with the pdfs of `alike`, or 0.
  int32 WithPdfsOf(int32 alike, int32 phone) const;

  Phones phones_;
  std::optional<Tree> tree_;
  SeenContexts seen_;
  std::vector<int32> self_loops_;              ///< By forward transition-id.
  std::vector<std::pair<int32, int32>> pdfs_;  ///< The same: its pdf, and its self-loop's.
  std::map<std::tuple<int32, int32, int32>, int32> forwards_;  ///< By phone and the two pdfs.
  std::vector<int32> usual_;                                   ///< By phone.
};

}  // namespace nnetkit
