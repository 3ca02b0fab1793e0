#pragma once

// Notices the graph of another model, which would otherwise give nonsense.

#include <span>

#include "nnet/fst/transition-model.h"
#include "speech/graph/transducer.h"
#include "speech/search/phones.h"

namespace nnetkit {

/// Throws, naming the graph, unless a sample of its states makes sense with these transitions.
void CheckGraphFits(const Transducer &graph, std::span<const int32> disambiguation_ids,
                    const Transitions &transitions, const Phones &phones);

}  // namespace nnetkit
