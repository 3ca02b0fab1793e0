// Spells a word acceptor out in phones, and then gives each phone its context.

#include "speech/lexicon/compile-graph.h"

#include <set>

namespace nnetkit {
namespace {

/// The word acceptor's state s becomes 2 s, where silence may come, and 2 s + 1, where words begin.
WordAcceptor SpellInPhones(const WordAcceptor &words,
                           const std::function<std::vector<Pronunciation>(int32)> &pronounce,
                           int32 silence) {
  constexpr float kEvenOdds = 0.6931472f;
  WordAcceptor states(2 * words.size());
  for (int32 s = 0; s < std::ssize(words); ++s) {
    const int32 before = 2 * s, begin = before + 1;
    states[before].arcs = {{0, 0, kEvenOdds, begin}, {silence, 0, kEvenOdds, begin}};
    states[begin].final_cost = words[s].final_cost;
    for (const FstArc &arc : words[s].arcs) {
      if (arc.input == 0) {
        states[begin].arcs.push_back({0, 0, arc.cost, 2 * arc.next + 1});
        continue;
      }
      for (const Pronunciation &phones : pronounce(arc.input)) {
        for (int32 from = begin, i = 0; i < std::ssize(phones); ++i) {
          const bool last = i + 1 == std::ssize(phones);
          const int32 to = last ? 2 * arc.next : static_cast<int32>(states.size());
          if (!last) states.emplace_back();
          states[from].arcs.push_back(
              {phones[i], i == 0 ? arc.output : 0, i == 0 ? arc.cost : 0, to});
          from = to;
        }
      }
    }
  }
  return states;
}

/// The phones that can be read next from `state`, with 0 if the utterance can end.
std::set<int32> NextPhones(const WordAcceptor &states, int32 state) {
  std::set<int32> phones, seen = {state};
  for (std::vector<int32> waiting = {state}; !waiting.empty();) {
    const Transducer::NewState &from = states[waiting.back()];
    waiting.pop_back();
    if (from.final_cost != kInfiniteCost) phones.insert(0);
    for (const FstArc &arc : from.arcs) {
      if (arc.input != 0) phones.insert(arc.input);
      if (arc.input == 0 && seen.insert(arc.next).second) waiting.push_back(arc.next);
    }
  }
  return phones;
}

/// Numbers keys as they are met.
template <class Key>
struct Numbering {
  int32 operator()(const Key &key) {
    const auto [entry, is_new] = numbers.try_emplace(key, keys.size());
    if (is_new) keys.push_back(key);
    return entry->second;
  }

  std::map<Key, int32> numbers;
  std::vector<Key> keys;
};

}  // namespace

Transducer CompileGraph(const WordAcceptor &words,
                        const std::function<std::vector<Pronunciation>(int32 label)> &pronounce,
                        const PhoneContexts &contexts, const Phones &phones) {
  // Where a phone depends on the next one, that is guessed, and must then follow.
  constexpr int32 kAnyPhone = -1;
  const WordAcceptor spelled = SpellInPhones(words, pronounce, OptionalSilence(phones));
  Numbering<std::tuple<int32, int32, int32, int32>> number;
  number({0, 0, kAnyPhone, 0});
  std::vector<Transducer::NewState> states;
  for (int32 s = 0; s < std::ssize(number.keys); ++s) {
    const auto [place, left, promised, entered] = number.keys[s];
    Transducer::NewState &state = states.emplace_back();
    if (promised == kAnyPhone || promised == 0) state.final_cost = spelled[place].final_cost;
    if (entered != 0)
      state.arcs.push_back({contexts.SelfLoop(entered), 0, PhoneContexts::kTransitionCost, s});
    for (const FstArc &arc : spelled[place].arcs) {
      if (arc.input == 0)
        state.arcs.push_back({0, 0, arc.cost, number({arc.next, left, promised, 0})});
      if (arc.input == 0 || (promised != kAnyPhone && promised != arc.input)) continue;
      for (const int32 right :
           contexts.LooksRight() ? NextPhones(spelled, arc.next) : std::set{kAnyPhone}) {
        const int32 forward = contexts.Forward(left, arc.input, std::max(right, 0));
        state.arcs.push_back({forward, arc.output, arc.cost + PhoneContexts::kTransitionCost,
                              number({arc.next, arc.input, right, forward})});
      }
    }
  }
  return {"the compiled graph", std::move(states)};
}

Fst ExpandGraph(const SearchGraph &graph) {
  Numbering<std::pair<int32, int32>> number;
  const auto number_of = [&](const GraphState &state) {
    return number({state.state, state.history});
  };
  number_of(graph.Start());
  std::vector<float> final_costs;
  std::vector<Fst::Arc> arcs;
  for (int32 s = 0; s < std::ssize(number.keys); ++s) {
    const auto from = std::make_from_tuple<GraphState>(number.keys[s]);
    SearchGraph::Listing listing;
    graph.List(from, listing);
    final_costs.push_back(listing.final_cost);
    for (const SearchGraph::Arc &arc : listing.arcs) {
      SearchGraph::Crossing crossing = {from, listing.lookahead, arc.output, arc.next,
                                        arc.whole_cost};
      graph.Follow({&crossing, 1});
      if (crossing.added_cost == kInfiniteCost) continue;
      arcs.push_back({s, number_of(crossing.to), arc.input, arc.cost + crossing.added_cost});
    }
  }
  return {0, std::move(final_costs), std::move(arcs)};
}

}  // namespace nnetkit
