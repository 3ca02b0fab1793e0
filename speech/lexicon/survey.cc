// Walks a lexicon graph: all of it for its contexts, or one word's paths for its phones.

#include "speech/lexicon/survey.h"

#include <algorithm>
#include <set>

#include "matrix/error.h"

namespace nnetkit {
namespace {

/// The arc's transition. For an arc that reads no frame, its phone is 0.
const Transition &TransitionOf(const FstArc &arc, const Lexicon &lexicon,
                               const Transitions &transitions) {
  if (static_cast<uint32>(arc.input) < transitions.size()) return transitions[arc.input];
  if (!std::ranges::binary_search(lexicon.disambiguation_ids, arc.input)) {
    Fail("{} is another model's graph: it has the transition-id {}", lexicon.graph.Fst().Name(),
         arc.input);
  }
  return transitions[0];
}

}  // namespace

LexiconSurvey SurveyLexicon(const Lexicon &lexicon, const Transitions &transitions,
                            const Phones &phones) {
  const LexiconGraph &graph = lexicon.graph;
  LexiconSurvey survey = {.start = graph.Fst().Start()};
  std::vector<std::vector<int32>> forwards(phones.size());  // By left phone, and then by phone.
  std::vector<bool> seen(graph.Fst().NumStates());
  std::vector<std::pair<int32, int32>> waiting = {{graph.Fst().Start(), 0}};
  while (!waiting.empty()) {
    const auto [state, left] = waiting.back();
    waiting.pop_back();
    const MappedArray<FstArc> arcs = graph.Fst().At(state).arcs;
    forwards[left].resize(phones.size());
    bool begins_words = false;
    for (int64 i = 0; i < arcs.size; ++i) {
      const FstArc arc = arcs[i];
      const Transition &transition = TransitionOf(arc, lexicon, transitions);
      const bool next_is_open = graph.IsOpen(arc.next);
      const int32 phone = transition.StartsPhone() ? transition.phone : 0;
      if (phone != 0) {
        const int32 earlier = std::exchange(forwards[left][phone], arc.input);
        survey.wider_contexts |= earlier != 0 && earlier != arc.input;
        begins_words |= phones[phone].BeginsWord();
      }
      // A word is over at its last phone or at its label, whichever comes later.
      const int32 latest = phone != 0 ? phone : left;
      if (next_is_open && (phone != 0 || !graph.IsOpen(state)) && phones[latest].EndsWord()) {
        survey.word_ends.try_emplace(latest, arc.next);
      }
      if (seen[arc.next]) continue;
      seen[arc.next] = true;
      graph.Fst().PrefetchState(arc.next);
      waiting.emplace_back(arc.next, phone != 0 ? phone : left);
    }
    if (begins_words && graph.IsOpen(state)) survey.word_starts.emplace_back(state, left);
  }
  for (int32 left = 0; left < std::ssize(forwards); ++left) {
    for (int32 phone = 0; phone < std::ssize(forwards[left]); ++phone) {
      if (forwards[left][phone] != 0) survey.contexts[{left, phone}] = forwards[left][phone];
    }
  }
  return survey;
}

std::vector<Pronunciation> WalkPronunciations(const Lexicon &lexicon, const LexiconSurvey &survey,
                                              const Transitions &transitions, const Phones &phones,
                                              int32 label) {
  struct Path {
    int32 state;
    bool has_label = false;
    Pronunciation phones;
  };
  constexpr int32 kMostStates = 10000;
  const LexiconGraph &graph = lexicon.graph;
  std::set<Pronunciation> found;
  std::vector<Path> waiting;
  if (!survey.word_starts.empty()) waiting.push_back({survey.word_starts[0].first});
  for (int32 visited = 0; !waiting.empty() && visited < kMostStates; ++visited) {
    const Path path = std::move(waiting.back());
    waiting.pop_back();
    // A homophone's label follows its last phone, on an arc that reads no frame.
    const bool ended = !path.phones.empty() && phones[path.phones.back()].EndsWord();
    if (ended && path.has_label) {
      found.insert(path.phones);
      continue;
    }
    const MappedArray<FstArc> arcs = graph.Fst().At(path.state).arcs;
    for (int64 i = 0; i < arcs.size; ++i) {
      const FstArc arc = arcs[i];
      const Transition &transition = TransitionOf(arc, lexicon, transitions);
      const int32 phone = transition.StartsPhone() ? transition.phone : 0;
      const bool fits = path.phones.empty()
                            ? phones[phone].BeginsWord()
                            : phone == 0 || (!ended && phones[phone].ContinuesWord());
      const bool leads_there = arc.output == 0
                                   ? path.has_label || Contains(graph.NextLabels(arc.next), label)
                                   : arc.output == label && !path.has_label;
      if (transition.self_loop || !fits || !leads_there) continue;
      waiting.push_back({arc.next, path.has_label || arc.output != 0, path.phones});
      if (phone != 0) waiting.back().phones.push_back(phone);
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace nnetkit
