// Walks graphs at random, and turns the counts of their phones into a back-off model over pdfs.

#include "speech/fine-tune/phone-model.h"

#include <algorithm>
#include <random>

#include "matrix/error.h"

namespace nnetkit {
namespace {

int32 TokenOf(const Transition &transition) { return transition.tuple + 1; }

/// The inputs of a path that takes no self-loop, and chooses each arc, or to end, by its cost.
std::vector<int32> RandomPath(const SearchGraph &graph, RandomEngine &random) {
  constexpr size_t kLongestPath = 2000;
  std::vector<int32> inputs;
  SearchGraph::Listing listing;
  std::vector<SearchGraph::Arc> &arcs = listing.arcs;
  std::vector<SearchGraph::Crossing> crossings;
  std::vector<double> weights;
  for (GraphState state = graph.Start(); inputs.size() < kLongestPath;) {
    crossings.clear(), weights.clear();
    graph.List(state, listing);
    std::erase_if(arcs, [&](const FstArc &arc) {
      return arc.input != 0 && arc.output == 0 && arc.next == state.state;
    });
    for (const SearchGraph::Arc &arc : arcs)
      crossings.push_back({state, listing.lookahead, arc.output, arc.next, arc.whole_cost});
    graph.Follow(crossings);
    for (size_t a = 0; a < arcs.size(); ++a)
      weights.push_back(std::exp(-double{arcs[a].cost + crossings[a].added_cost}));
    weights.push_back(std::exp(-double{listing.final_cost}));
    if (!std::isnormal(std::ranges::max(weights))) break;
    const size_t chosen =
        std::discrete_distribution<size_t>(weights.begin(), weights.end())(random);
    if (chosen == arcs.size()) break;
    inputs.push_back(arcs[chosen].input);
    state = crossings[chosen].to;
  }
  return inputs;
}

}  // namespace

PhoneModel::PhoneModel(const Transitions &transitions) : transitions_(transitions) {
  int32 last_phone = 0;
  for (const Transition &transition : std::span(transitions).subspan(1)) {
    if (transition.hmm_state != 0) {
      Fail("fine-tuning needs a chain model, whose phones have one HMM state; the phone {} has not",
           transition.phone);
    }
    tokens_.resize(std::max<size_t>(tokens_.size(), TokenOf(transition) + 1));
    Token &token = tokens_[TokenOf(transition)];
    token.phone = transition.phone;
    (transition.self_loop ? token.self_loop_pdf : token.first_pdf) = transition.pdf;
    last_phone = std::max(last_phone, transition.phone);
  }
  counts_.resize(tokens_.size() + last_phone + 2);
  for (int32 token = 1; token < std::ssize(tokens_); ++token) counts_[NoHistory()][token] = 1;
}

int32 PhoneModel::PhoneHistory(int32 token) const {
  return static_cast<int32>(tokens_.size()) + tokens_[token].phone;
}

void PhoneModel::AddRandomSentences(const SearchGraph &graph, int64 count, RandomEngine &random) {
  // A sentence counts too, so that a graph without phones cannot hold this up.
  for (; count > 0; --count) {
    for (int32 last = 0; const int32 input : RandomPath(graph, random)) {
      if (static_cast<uint32>(input) >= transitions_.size())
        Fail("{} is another model's graph: it has the transition-id {}", graph.Name(), input);
      if (input == 0 || transitions_[input].self_loop) continue;
      const int32 token = TokenOf(transitions_[input]);
      for (const int32 history : {last, PhoneHistory(last), NoHistory()}) ++counts_[history][token];
      last = token;
      --count;
    }
  }
}

Fst PhoneModel::ToFst() const {
  // Absolute discounting. The larger discount also drops rare pairs, which keeps the graph small.
  constexpr float kTokenDiscount = 2, kPhoneDiscount = 0.5f, kTransition = 0.5f;
  const auto num_tokens = static_cast<int32>(tokens_.size());
  std::vector<std::map<int32, float>> probabilities(counts_.size());
  Vector back_off(counts_.size(), 1);
  for (int32 history = 0; history <= NoHistory(); ++history) {
    const float discount = history < num_tokens ? kTokenDiscount : kPhoneDiscount;
    float total = 0, kept = 0;
    for (const auto &[token, count] : counts_[history]) total += count;
    for (const auto &[token, count] : counts_[history]) {
      if (count <= discount) continue;
      probabilities[history][token] = (count - discount) / total;
      kept += count - discount;
    }
    if (total > 0) back_off[history] = (total - kept) / total;
  }

  // In place of epsilons for backing off, each of a token's frames leads to all its histories.
  std::vector<Fst::Arc> arcs;
  const auto add_frame = [&](int32 from, int32 token, int32 pdf, float probability) {
    for (const int32 to : {token, PhoneHistory(token), NoHistory()}) {
      arcs.push_back({from, to, pdf + 1, -std::log(kTransition * probability)});
      probability *= back_off[to];
    }
  };
  for (int32 history = 0; history <= NoHistory(); ++history) {
    for (const auto &[token, probability] : probabilities[history])
      add_frame(history, token, tokens_[token].first_pdf, probability);
  }
  // Other histories back off through the arcs into them. The start state has none, so it takes
  // the arcs of its shorter histories, times the back-off weights.
  for (float share = back_off[0]; const int32 history : {PhoneHistory(0), NoHistory()}) {
    for (const auto &[token, probability] : probabilities[history])
      add_frame(0, token, tokens_[token].first_pdf, share * probability);
    share *= back_off[history];
  }
  for (int32 token = 1; token < num_tokens; ++token)
    add_frame(token, token, tokens_[token].self_loop_pdf, 1);
  return {0, Vector(counts_.size()), std::move(arcs)};
}

}  // namespace nnetkit
