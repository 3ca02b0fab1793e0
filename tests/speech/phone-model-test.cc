// The denominator that fine-tuning estimates from a graph.

#include "speech/fine-tune/phone-model.h"

#include <catch2/catch.hpp>

#include "matrix/error.h"

namespace nnetkit {
namespace {

/// Phone p has the transition-ids 2 p - 1, its self-loop, and 2 p. Each has a pdf of its own.
Transitions ChainTransitions(int32 num_phones) {
  Transitions transitions(1);
  for (int32 id = 1; id <= 2 * num_phones; ++id) {
    transitions.push_back(
        {.pdf = id - 1, .phone = (id + 1) / 2, .tuple = (id - 1) / 2, .self_loop = id % 2 == 1});
  }
  return transitions;
}

/// The total over the paths from the start that have these labels, and end in no back-off state.
double ProbabilityOf(const Fst &fst, const std::vector<int32> &labels) {
  std::map<int32, double> states = {{fst.Start(), 1}};
  for (const int32 label : labels) {
    std::map<int32, double> next;
    for (const auto &[state, probability] : states) {
      for (const Fst::Arc &arc : fst.ArcsFrom(state)) {
        if (arc.label == label) next[arc.to] += probability * std::exp(-arc.cost);
      }
    }
    states = std::move(next);
  }
  return states.empty() ? 0 : states.begin()->second;
}

TEST_CASE("A phone model has its graph's odds, and allows any phones") {
  // Phone 1, and then phone 2 three times as often as phone 3. Phone 4 never comes.
  std::vector<Transducer::NewState> states(3);
  states[0].arcs = {{2, 0, 0, 1}};
  states[1].arcs = {{1, 0, 0, 1}, {4, 0, 1, 2}, {6, 0, 1 + std::log(3.0f), 2}};
  states[2].final_cost = 0;
  const Transitions transitions = ChainTransitions(4);
  PhoneModel model(transitions);
  RandomEngine random(1);
  model.AddRandomSentences(StaticGraph({"the graph", std::move(states)}), 30000, random);
  const Fst fst = model.ToFst();

  // Each frame halves the probability.
  CHECK(ProbabilityOf(fst, {2, 4}) == Approx(0.75 / 4).epsilon(0.03));
  CHECK(ProbabilityOf(fst, {2, 1, 1, 6}) == Approx(0.25 / 16).epsilon(0.05));
  CHECK(ProbabilityOf(fst, {8, 7, 4, 2}) > 0);
  CHECK(ProbabilityOf(fst, {2, 8}) < 1e-6);
  CHECK(ProbabilityOf(fst, {2, 3}) == 0);
}

TEST_CASE("A phone model needs phones of one state") {
  Transitions transitions = ChainTransitions(2);
  transitions[3].hmm_state = 1;
  CHECK_THROWS_WITH(PhoneModel(transitions), Catch::Contains("chain model"));
}

}  // namespace
}  // namespace nnetkit
