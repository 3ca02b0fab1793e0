#pragma once

// Words that are added to a lexicon graph without rebuilding it: a small graph of their own, which
// is entered where words begin and left where words end.

#include <unordered_map>

#include "speech/graph/language-model.h"
#include "speech/graph/transducer.h"

namespace nnetkit {

/// Its states are numbered after the lexicon graph's, and its labels after the lexicon graph's.
struct LexiconExtension {
  struct State {
    std::vector<FstArc> arcs;
    LabelRange next_labels;  ///< Empty once the word's label has been output.
  };

  /// For each state of the lexicon graph where words begin, the state where the new ones do.
  std::unordered_map<int32, int32> entries;
  std::vector<State> states;
};

}  // namespace nnetkit
