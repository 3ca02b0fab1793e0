#pragma once

// The denominator of lattice-free MMI for a folder that came without one: a language model of
// phones, estimated from sentences that are drawn at random from the folder's own graph.
//
// Its tokens are the transition model's tuples, each of which is a phone with the pdfs of some
// context, so it needs no tree. A token depends on the one before, and backs off to that one's
// phone, and then to no history. So any sequence of phones has a path.

#include <map>

#include "nnet/component.h"
#include "nnet/fst/fst.h"
#include "nnet/fst/transition-model.h"
#include "speech/graph/search-graph.h"

namespace nnetkit {

class PhoneModel {
 public:
  /// Throws unless each phone's HMM has one state, as in chain models. `transitions` must outlive
  /// it.
  explicit PhoneModel(const Transitions &transitions);

  /// Counts the phones of random paths through `graph`, until there are `count`.
  void AddRandomSentences(const SearchGraph &graph, int64 count, RandomEngine &random);

  /// As den.fst: its labels are pdfs plus 1, and it has no epsilons.
  Fst ToFst() const;

 private:
  struct Token {
    int32 phone = 0;
    int32 first_pdf = 0;
    int32 self_loop_pdf = 0;
  };

  /// The histories are numbered: each token, with token 0 for the start; each phone; and none.
  int32 PhoneHistory(int32 token) const;
  int32 NoHistory() const { return static_cast<int32>(counts_.size()) - 1; }

  const Transitions &transitions_;
  std::vector<Token> tokens_;
  std::vector<std::map<int32, float>> counts_;  ///< By history, and then by the next token.
};

}  // namespace nnetkit
