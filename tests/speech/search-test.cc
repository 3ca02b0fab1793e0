// Holds the search, its lattice and the composition to a plain search, on random graphs.

#include "speech/search/search.h"

#include <catch2/catch.hpp>
#include <map>
#include <random>
#include <set>

#include "speech/graph/composed-graph.h"
#include "speech/graph/fst-language-model.h"
#include "speech/lexicon/phone-loop.h"
#include "speech/search/timed-words.h"

namespace nnetkit {
namespace {

using States = std::vector<Transducer::NewState>;
using WordIds = std::vector<int32>;

constexpr int32 kPdfs = 5;
constexpr SearchLimits kNoPruning = {.beam = 1e6, .lattice_beam = 1e6};

struct Dice {
  int32 Below(int32 limit) { return static_cast<int32>(random() % limit); }
  float Cost() { return std::uniform_real_distribution<float>(0, 3)(random); }

  std::mt19937 random;
};

/// The transition-id i reads the pdf i - 1.
Transitions PlainTransitions() {
  Transitions transitions(1);
  for (int32 pdf = 0; pdf < kPdfs; ++pdf)
    transitions.push_back({.pdf = pdf, .phone = 1, .self_loop = pdf % 2 == 0});
  return transitions;
}

Matrix RandomScores(int32 frames, Dice &dice) {
  Matrix scores(frames, kPdfs);
  for (int32 t = 0; t < frames; ++t) {
    for (float &score : scores.Row(t)) score = -dice.Cost();
  }
  return scores;
}

/// Tries every path. With `all_sentences`, it gives the best cost of each word sequence, and
/// otherwise only the best cost of all, for no words.
std::map<WordIds, double> PlainSearch(const States &graph, const Matrix &scores,
                                      bool all_sentences = true) {
  using Paths = std::map<std::pair<int32, WordIds>, double>;
  const auto extend = [&](const Paths &from, Paths &to, const float *row) {
    bool changed = false;
    for (const auto &[path, cost] : from) {
      for (const FstArc &arc : graph[path.first].arcs) {
        if ((arc.input == 0) != (row == nullptr)) continue;
        WordIds words = path.second;
        if (arc.output != 0 && all_sentences) words.push_back(arc.output);
        const double total = cost + arc.cost - (row == nullptr ? 0 : row[arc.input - 1]);
        double &best = to.try_emplace({arc.next, words}, INFINITY).first->second;
        changed |= total < best;
        best = std::min(best, total);
      }
    }
    return changed;
  };
  Paths paths = {{{0, {}}, 0}};
  for (int32 t = 0;; ++t) {
    while (extend(Paths(paths), paths, nullptr)) continue;
    if (t == scores.NumRows()) break;
    Paths next;
    extend(paths, next, scores.Row(t).data());
    paths = next;
  }
  std::map<WordIds, double> sentences;
  for (const auto &[path, cost] : paths) {
    if (graph[path.first].final_cost == kInfiniteCost) continue;
    double &best = sentences.try_emplace(path.second, INFINITY).first->second;
    best = std::min(best, cost + graph[path.first].final_cost);
  }
  return sentences;
}

WordIds WordsOf(const Lattice &lattice) {
  WordIds words;
  for (const TimedLabel &word : BestWords(lattice, Phones(2))) words.push_back(word.label);
  return words;
}

/// The search's best sentences must be the plain search's, at the same costs, whatever it guesses
/// of the future.
void CheckAgainstPlain(const SearchGraph &graph, const States &plain, const Matrix &scores) {
  constexpr int32 kCount = 6;
  const Transitions transitions = PlainTransitions();
  Search search(graph, transitions, kNoPruning);
  Dice dice;
  search.Advance(scores, RandomScores(scores.NumRows(), dice));
  const std::map<WordIds, double> wanted = PlainSearch(plain, scores);
  REQUIRE((search.CostOfEnding() != kInfiniteCost) == !wanted.empty());
  if (wanted.empty()) return;
  std::multiset<double> costs;
  for (const auto &[words, cost] : wanted) costs.insert(cost);

  const Lattice lattice = search.GetLattice(true);
  CHECK(lattice.cost == Approx(*costs.begin()).margin(1e-3));
  const std::vector<Lattice> best = BestSentences(lattice, kCount);
  REQUIRE(best.size() == std::min<size_t>(kCount, wanted.size()));
  std::set<WordIds> distinct;
  for (auto cost = costs.begin(); const Lattice &sentence : best) {
    CHECK(sentence.cost == Approx(*cost++).margin(1e-3));
    CHECK(sentence.cost == Approx(wanted.at(WordsOf(sentence))).margin(1e-3));
    CHECK(distinct.insert(WordsOf(sentence)).second);
  }
}

/// Epsilons only lead to later states, and may cost less than nothing.
States RandomGraph(int32 count, Dice &dice) {
  States states(count);
  for (int32 s = 0; s < count; ++s) {
    if (dice.Below(2) == 0) states[s].final_cost = dice.Cost();
    for (int32 left = 1 + dice.Below(2); left > 0; --left) {
      states[s].arcs.push_back({1 + dice.Below(kPdfs), dice.Below(3) == 0 ? 1 + dice.Below(3) : 0,
                                dice.Cost(), dice.Below(count)});
    }
    for (int32 left = dice.Below(3); left > 0 && s + 1 < count; --left) {
      states[s].arcs.push_back(
          {0, dice.Below(4) == 0 ? 1 : 0, dice.Cost() - 0.5f, s + 1 + dice.Below(count - s - 1)});
    }
  }
  return states;
}

/// A tree of words with random sounds. A label stands anywhere on its word's own branch.
States RandomLexicon(int32 num_words, Dice &dice) {
  States states(1, {.final_cost = dice.Cost(), .arcs = {{1, 0, dice.Cost(), 0}}});
  const auto add_state = [&](int32 from, int32 label) {
    const auto state = static_cast<int32>(states.size());
    states[from].arcs.push_back({1 + dice.Below(kPdfs), label, dice.Cost(), state});
    states.push_back({.arcs = {{1 + dice.Below(kPdfs), 0, dice.Cost(), state}}});
    return state;
  };
  std::vector<int32> shared = {0};
  for (int32 left = 4; left > 0; --left)
    shared.push_back(add_state(shared[dice.Below(std::ssize(shared))], 0));
  for (int32 n = 0; n < num_words + num_words / 2; ++n) {
    int32 state = shared[dice.Below(std::ssize(shared))];
    const int32 length = 1 + dice.Below(2), labelled = dice.Below(length);
    for (int32 i = 0; i < length; ++i)
      state = add_state(state, i == labelled ? 1 + n % num_words : 0);
    states[state].arcs.push_back({0, 0, dice.Cost(), 0});
  }
  return states;
}

/// Each state but the last backs off to a later one, and has arcs for some of the words.
States RandomLanguageModel(int32 num_words, Dice &dice) {
  constexpr int32 kCount = 5;
  States states(kCount);
  for (int32 s = 0; s < kCount; ++s) {
    if (dice.Below(2) == 0 || s + 1 == kCount) states[s].final_cost = dice.Cost();
    if (s + 1 < kCount)
      states[s].arcs.push_back({0, 0, dice.Cost() - 1, s + 1 + dice.Below(kCount - s - 1)});
    for (int32 word = 1; word <= num_words; ++word) {
      if (dice.Below(kCount) <= s)
        states[s].arcs.push_back({word, 100 + word, dice.Cost(), dice.Below(kCount)});
    }
  }
  return states;
}

/// The state (l, g) is l * |G| + g.
States PlainComposition(const States &lexicon, const States &model) {
  const auto size = static_cast<int32>(model.size());
  States states;
  for (int32 l = 0; l < std::ssize(lexicon); ++l) {
    for (int32 g = 0; g < size; ++g) {
      Transducer::NewState &state =
          states.emplace_back(lexicon[l].final_cost + model[g].final_cost);
      for (const FstArc &word : model[g].arcs) {
        if (word.input == 0) state.arcs.push_back({0, 0, word.cost, l * size + word.next});
      }
      for (const FstArc &arc : lexicon[l].arcs) {
        if (arc.output == 0) state.arcs.push_back({arc.input, 0, arc.cost, arc.next * size + g});
        for (const FstArc &word : model[g].arcs) {
          if (arc.output == 0 || word.input != arc.output) continue;
          state.arcs.push_back(
              {arc.input, word.output, arc.cost + word.cost, arc.next * size + word.next});
        }
      }
    }
  }
  return states;
}

/// The bytes of an "olabel_lookahead" file.
std::string LookaheadFile(const States &states, int32 final_label) {
  std::string bytes;
  const auto put = [&](const auto &...values) {
    (bytes.append(reinterpret_cast<const char *>(&values), sizeof values), ...);
  };
  int64 num_arcs = 0;
  for (const auto &state : states) num_arcs += std::ssize(state.arcs);
  for (const std::string type : {"olabel_lookahead", "const"}) {
    put(2125659606, static_cast<int32>(type.size()));
    bytes += type + std::string("\10\0\0\0standard", 12);
    put(2, 0, int64{0}, int64{0}, int64{std::ssize(states)}, num_arcs);
    if (type != "const") put(446681434);
  }
  for (int32 first = 0; const auto &state : states) {
    put(state.final_cost, first, static_cast<int32>(state.arcs.size()), int64{0});
    first += static_cast<int32>(state.arcs.size());
  }
  for (const auto &state : states) std::ranges::for_each(state.arcs, put);
  bytes.append("\1\0\1\0\0", 5);
  put(final_label, int64{std::ssize(states)});

  std::vector<std::set<int32>> reach(states.size());
  for (size_t round = 0; round < 8; ++round) {
    for (size_t s = 0; s < states.size(); ++s) {
      if (states[s].final_cost != kInfiniteCost) reach[s].insert(final_label);
      for (const FstArc &arc : states[s].arcs) {
        const std::set<int32> more = arc.output != 0 ? std::set{arc.output} : reach[arc.next];
        reach[s].insert(more.begin(), more.end());
      }
    }
  }
  for (const std::set<int32> &labels : reach) {
    std::vector<LabelRange> ranges;
    for (const int32 label : labels) {
      if (ranges.empty() || ranges.back().end != label) ranges.push_back({label, label});
      ++ranges.back().end;
    }
    put(int64{std::ssize(ranges)});
    std::ranges::for_each(ranges, put);
    put(static_cast<int32>(labels.size()));
  }
  return bytes;
}

TEST_CASE("The search finds the best sentences of a random graph", "[speech]") {
  for (uint32 seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Dice dice{std::mt19937(seed)};
    const States states = RandomGraph(2 + dice.Below(5), dice);
    CheckAgainstPlain(StaticGraph({"random", states}), states, RandomScores(dice.Below(5), dice));
  }
}

TEST_CASE("Composing as the search goes gives the plain composition's sentences", "[speech]") {
  for (uint32 seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    Dice dice{std::mt19937(seed)};
    // With many words, the sums run and the sets have many ranges; but then sentences are many too.
    const int32 num_words = seed % 3 == 0 ? 60 : 5, frames = seed % 3 == 0 ? 2 : 4;
    const States lexicon = RandomLexicon(num_words, dice),
                 model = RandomLanguageModel(num_words, dice);
    const ComposedGraph graph(
        std::make_shared<Lexicon>(MappedFile("HCL", LookaheadFile(lexicon, num_words + 1))),
        std::make_shared<FstLanguageModel>(Transducer("G", model)), true);
    const States plain = PlainComposition(lexicon, model);
    CheckAgainstPlain(graph, plain, RandomScores(frames, dice));

    const Transitions transitions = PlainTransitions();
    const Matrix scores = RandomScores(12, dice);
    Search search(graph, transitions, {.beam = 25, .min_active = 0});
    search.Advance(scores);
    CHECK(search.GetLattice(true).cost ==
          Approx(PlainSearch(plain, scores, false).at({})).margin(1e-3));
  }
}

TEST_CASE("A search that outgrows its memory limits still finds the best path", "[speech]") {
  constexpr int32 kWidth = 200, kFrames = 500;
  Dice dice;
  States states(kWidth * (kFrames + 1), {.final_cost = 0});
  for (int32 s = 0; s < kWidth * kFrames; ++s) {
    for (int32 left = 3; left > 0; --left) {
      states[s].arcs.push_back({1 + dice.Below(kPdfs), dice.Below(2), dice.Cost(),
                                (s / kWidth + 1) * kWidth + dice.Below(kWidth)});
    }
  }
  const Matrix scores = RandomScores(kFrames, dice);
  const Transitions transitions = PlainTransitions();
  const StaticGraph graph({"band", states});
  const double best = PlainSearch(states, scores, false).at({});

  Search wide(graph, transitions, {.beam = 100, .lattice_beam = 2});
  wide.Advance(scores);
  CHECK(wide.GetLattice(true).cost == Approx(best));
  Search narrow(graph, transitions, {.max_active = 3, .min_active = 0});
  narrow.Advance(scores);
  CHECK(narrow.GetLattice(true).cost > best + 1);
}

TEST_CASE("Looking ahead keeps a phone that only its follower shows to be right", "[speech]") {
  // The word w is the phone w and then the phone 3, which reads the pdf 1 + w after it.
  Transitions transitions(1);
  for (int32 pdf = 0; pdf < 4; ++pdf) {
    for (const bool loop : {false, true})
      transitions.push_back(
          {.pdf = pdf, .phone = std::min(pdf + 1, 3), .tuple = pdf, .self_loop = loop});
  }
  const States states = {{.arcs = {{1, 1, 0, 1}, {3, 2, 0, 2}}},
                         {.arcs = {{5, 0, 0, 3}}},
                         {.arcs = {{7, 0, 0, 3}}},
                         {.final_cost = 0}};
  Matrix scores(2, 4);
  scores(0, 0) = 3;
  scores(1, 3) = 7;
  const StaticGraph graph({"words", states});
  const SearchLimits narrow = {.beam = 1, .min_active = 0};
  const auto heard = [](const Search &search) { return search.BestPath().front().word; };

  Search blind(graph, transitions, narrow);
  blind.Advance(scores);
  CHECK(heard(blind) == 1);

  const PhoneLoop loop = PhoneLoop::Of({"words", states}, transitions, Phones(4)).value();
  Search search(graph, loop.ByColumn(), narrow);
  const PhoneLoop::Frames frames = loop.LookAhead(scores, 2);
  search.Advance(frames.scores, frames.future_scores);
  CHECK(heard(search) == 2);
  CHECK(search.GetLattice(true).cost == Approx(-7));
}

TEST_CASE("A word's confidence is its posterior, and repeats of a sentence count once",
          "[speech]") {
  // Word 1 costs 0, or 0.5 by another path; word 2 costs 1.
  const States states = {{.arcs = {{2, 1, 0, 1}, {2, 1, 0.5, 2}, {2, 2, 1, 1}}},
                         {.final_cost = 0},
                         {.arcs = {{0, 0, 0, 1}}}};
  const StaticGraph graph({"choice", states});
  const Transitions transitions = PlainTransitions();
  Search search(graph, transitions, {});
  search.Advance(Matrix(1, kPdfs));
  const std::vector<TimedLabel> words =
      BestWords(WithoutRepeats(search.GetLattice(true), 10), Phones(2));
  REQUIRE(words.size() == 1);
  CHECK(words[0].label == 1);
  CHECK(words[0].confidence == Approx(1 / (1 + std::exp(-1))));
}

TEST_CASE("A cycle of epsilons is left if it costs nothing, and refused if it gains", "[speech]") {
  const Transitions transitions = PlainTransitions();
  const auto start = [&](float cost) {
    const StaticGraph graph({"cycle.fst", {{.arcs = {{0, 0, cost, 1}}}, {0, {{0, 0, 0, 0}}}}});
    return Search(graph, transitions, {}).GetLattice(true).cost;
  };
  CHECK(start(0) == 0);
  CHECK_THROWS_WITH(start(-1), Catch::Contains("cycle.fst has a cycle of epsilons"));
}

}  // namespace
}  // namespace nnetkit
