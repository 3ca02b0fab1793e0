// Holds a graph's first states to the rules that every graph of its own model follows.

#include "speech/model/graph-fit.h"

#include <algorithm>

#include "matrix/error.h"

namespace nnetkit {

void CheckGraphFits(const Transducer &graph, std::span<const int32> disambiguation_ids,
                    const Transitions &transitions, const Phones &phones) {
  constexpr int64 kSampleArcs = 20000;
  const auto refuse = [&](const std::string &reason) {
    Fail("{} is another model's graph: {}", graph.Name(), reason);
  };
  const size_t num_ids = transitions.size() - 1;
  if (!disambiguation_ids.empty() && static_cast<size_t>(disambiguation_ids[0]) <= num_ids) {
    refuse(fmt::format("it is for {} transition-ids, and this model has {}",
                       disambiguation_ids[0] - 1, num_ids));
  }
  int64 left = kSampleArcs;
  for (int32 state = 0; state < graph.NumStates() && left > 0; ++state, --left) {
    const MappedArray<FstArc> arcs = graph.At(state).arcs;
    int32 current = 0;  // The phone that the state is in, by its self-loop.
    std::vector<int32> following;
    for (int64 i = 0; i < arcs.size; ++i, --left) {
      const FstArc arc = arcs[i];
      if (arc.input == 0 || std::ranges::binary_search(disambiguation_ids, arc.input)) continue;
      if (static_cast<uint32>(arc.input) > num_ids) {
        refuse(
            fmt::format("it has the transition-id {}, and this model has {}", arc.input, num_ids));
      }
      const Transition &transition = transitions[arc.input];
      if (transition.self_loop && arc.next == state) current = transition.phone;
      if (transition.StartsPhone()) following.push_back(transition.phone);
    }
    const PhoneInfo &phone = phones[current];
    const bool inside_word =
        phone.position == PhonePosition::kBegin || phone.position == PhonePosition::kInternal;
    for (const int32 next : following) {
      if (next == current || phone.position == PhonePosition::kUnknown ||
          phones[next].position == PhonePosition::kUnknown ||
          inside_word == phones[next].ContinuesWord()) {
        continue;
      }
      refuse(
          fmt::format("by this model's transition-ids, it has the phone {} after {}, which "
                      "word_boundary.int forbids",
                      next, current));
    }
  }
}

}  // namespace nnetkit
