#pragma once

// Small graphs that are built whole: from a tree and a lexicon, or by composing to the end.

#include <functional>

#include "nnet/fst/fst.h"
#include "speech/graph/search-graph.h"
#include "speech/lexicon/phone-contexts.h"

namespace nnetkit {

/// A grammar or a transcript. An arc's input is a label and its output is a word, or both are 0.
using WordAcceptor = std::vector<Transducer::NewState>;

/// From transition-ids to words, with an optional silence before and after each word.
Transducer CompileGraph(const WordAcceptor &words,
                        const std::function<std::vector<Pronunciation>(int32 label)> &pronounce,
                        const PhoneContexts &contexts, const Phones &phones);

/// All of a small graph, over transition-ids and epsilons. Some states may lead to no final one.
Fst ExpandGraph(const SearchGraph &graph);

}  // namespace nnetkit
