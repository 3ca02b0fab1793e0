// Pruning, rescoring, n-best lists and posteriors, each in a pass or two over the events.

#include "speech/search/lattice.h"

#include <algorithm>
#include <cmath>

namespace nnetkit {
namespace {

/// A way to reach an event, in a lattice whose events have been split by a scorer's state.
struct SplitPath {
  uint64 state = 0;
  double cost = 0;  ///< Above that of the old best path to the event.
  int32 event = 0;
  uint64 sentence = 0;  ///< A hash of the path's words.
};

uint64 HashWith(uint64 hash, int32 word) {
  const uint64 mixed = (hash + static_cast<uint32>(word)) * 0x9e3779b97f4a7c15;
  return mixed ^ mixed >> 29;
}

/// Splits each event by the scorer's state, and keeps its `most_states` best.
class LatticeSplitter {
 public:
  LatticeSplitter(const Lattice &lattice, WordScorer &scorer, size_t most_states)
      : most_states_(most_states), paths_(lattice.events.size()) {
    std::vector<size_t> last_use(lattice.events.size());
    for (size_t e = 1; e < lattice.events.size(); ++e) {
      const Event &event = lattice.events[e];
      last_use[event.previous] = e;
      if (event.alternative != kNoEvent) last_use[event.alternative] = e;
    }
    paths_[0] = {{.event = Add({})}};
    for (size_t e = 1; e < lattice.events.size(); ++e) {
      const Event &event = lattice.events[e];
      paths_[e] = event.alternative == kNoEvent ? Pass(event, scorer) : Join(event);
      for (const int32 used : {event.previous, event.alternative}) {
        if (used != kNoEvent && last_use[used] == e) paths_[used] = std::vector<SplitPath>();
      }
    }
    for (const SplitPath &path : paths_.back()) {
      endings.push_back({path.event, lattice.cost + path.cost + scorer.FinalCost(path.state)});
    }
  }

  std::vector<Event> events;
  std::vector<Lattice::Ending> endings;

 private:
  int32 Add(const Event &event) {
    events.push_back(event);
    return static_cast<int32>(events.size()) - 1;
  }

  std::vector<SplitPath> Pass(Event event, WordScorer &scorer) {
    std::vector<SplitPath> paths = paths_[event.previous];
    for (SplitPath &path : paths) {
      event.previous = path.event;
      path.event = Add(event);
      if (event.word == 0) continue;
      const WordScorer::Arc arc = scorer.Follow(path.state, event.word);
      path.sentence = HashWith(path.sentence, event.word);
      path.state = arc.next;
      path.cost += arc.cost;
    }
    return event.word == 0 ? paths : Merge(std::move(paths));
  }

  std::vector<SplitPath> Join(const Event &event) {
    std::vector<SplitPath> paths = paths_[event.previous];
    for (SplitPath path : paths_[event.alternative]) {
      path.cost += event.extra_cost;
      paths.push_back(path);
    }
    return Merge(std::move(paths));
  }

  /// Leaves one path for each of the best states. A worse path with the same words is dropped.
  std::vector<SplitPath> Merge(std::vector<SplitPath> paths) {
    std::ranges::stable_sort(paths, {}, &SplitPath::cost);
    std::vector<SplitPath> merged;
    for (const SplitPath &path : paths) {
      const auto best = std::ranges::find(merged, path.state, &SplitPath::state);
      if (best != merged.end()) {
        if (path.sentence == best->sentence) continue;
        best->event = Add({best->event, path.event, static_cast<float>(path.cost - best->cost)});
      } else if (merged.size() < most_states_) {
        merged.push_back(path);
      }
    }
    return merged;
  }

  size_t most_states_;
  std::vector<std::vector<SplitPath>> paths_;
};

/// Has a state for each word sequence: its hash.
class SentenceHasher final : public WordScorer {
  Arc Follow(uint64 state, int32 word) override { return {HashWith(state, word)}; }
  float FinalCost(uint64) override { return 0; }
};

/// Has a state for each pair of last words.
class LastTwoWords final : public WordScorer {
  Arc Follow(uint64 state, int32 word) override {
    return {state << 32 | static_cast<uint32>(word)};
  }
  float FinalCost(uint64) override { return 0; }
};

}  // namespace

void PruneEvents(std::vector<Event> &events, std::span<int32> ends, float beam) {
  // Backward: the least extra cost of a path from each event to an end.
  std::vector<float> slack(events.size(), INFINITY);
  for (const int32 end : ends) slack[end] = 0;
  std::vector<int32> kept;
  for (auto e = static_cast<int32>(events.size()) - 1; e > 0; --e) {
    if (slack[e] == INFINITY) continue;
    kept.push_back(e);
    Event &event = events[e];
    slack[event.previous] = std::min(slack[event.previous], slack[e]);
    if (event.alternative == kNoEvent) continue;
    const float cost = slack[e] + event.extra_cost;
    if (cost < beam) {
      slack[event.alternative] = std::min(slack[event.alternative], cost);
    } else {
      event.alternative = kNoEvent;
    }
  }

  // Forward: close the gaps. A join that has lost its alternative is no event at all.
  std::vector<int32> renumbered(events.size());
  int32 count = 1;
  for (auto e = kept.rbegin(); e != kept.rend(); ++e) {
    Event event = events[*e];
    event.previous = renumbered[event.previous];
    if (event.alternative == kNoEvent && event.phone == 0 && event.word == 0) {
      renumbered[*e] = event.previous;
      continue;
    }
    if (event.alternative != kNoEvent) event.alternative = renumbered[event.alternative];
    renumbered[*e] = count;
    events[count++] = event;
  }
  events.resize(count);
  for (int32 &end : ends) end = renumbered[end];
}

Lattice::Lattice(std::vector<Event> all_events, std::span<const Ending> endings, float beam,
                 int32 frames)
    : events(std::move(all_events)), num_frames(frames) {
  const Ending &best = *std::ranges::min_element(endings, {}, &Ending::cost);
  cost = best.cost;
  int32 end = best.event;
  for (const Ending &ending : endings) {
    if (&ending == &best || !(ending.cost - cost < beam)) continue;
    events.push_back({end, ending.event, static_cast<float>(ending.cost - cost)});
    end = static_cast<int32>(events.size()) - 1;
  }
  PruneEvents(events, {&end, 1}, beam);
}

Lattice Rescore(const Lattice &lattice, WordScorer &scorer, float beam) {
  constexpr size_t kMostHistories = 16;
  LatticeSplitter split(lattice, scorer, kMostHistories);
  return {std::move(split.events), split.endings, beam, lattice.num_frames};
}

Lattice WithoutRepeats(const Lattice &lattice, float beam) {
  LastTwoWords histories;
  return Rescore(lattice, histories, beam);
}

std::vector<Lattice> BestSentences(const Lattice &lattice, int32 count) {
  SentenceHasher hasher;
  const LatticeSplitter split(lattice, hasher, count);
  std::vector<Lattice> sentences;
  for (const Lattice::Ending &ending : split.endings) {
    std::vector<Event> path;
    for (int32 e = ending.event; e != kNoEvent; e = split.events[e].previous) {
      if (split.events[e].alternative == kNoEvent) path.push_back(split.events[e]);
    }
    std::ranges::reverse(path);
    for (int32 previous = kNoEvent; Event & event : path) event.previous = previous++;
    const Lattice::Ending end = {static_cast<int32>(path.size()) - 1, ending.cost};
    sentences.emplace_back(std::move(path), std::span(&end, 1), 0, lattice.num_frames);
  }
  return sentences;
}

std::vector<float> EventPosteriors(const Lattice &lattice, float scale) {
  const std::vector<Event> &events = lattice.events;
  // Forward: the log of the weight of all paths to an event, over that of the best one.
  std::vector<double> log_weights(events.size());
  std::vector<float> shares(events.size());  // Of that weight, what comes by the alternative.
  for (size_t e = 1; e < events.size(); ++e) {
    const Event &event = events[e];
    log_weights[e] = log_weights[event.previous];
    if (event.alternative == kNoEvent) continue;
    constexpr double kSurely = 50;
    const double log_odds =
        log_weights[event.alternative] - scale * event.extra_cost - log_weights[e];
    const double odds = std::exp(std::min(log_odds, kSurely));
    log_weights[e] += std::max(std::log1p(odds), log_odds);
    shares[e] = static_cast<float>(odds / (1 + odds));
  }

  std::vector<float> posteriors(events.size());
  posteriors.back() = 1;
  for (size_t e = events.size() - 1; e > 0; --e) {
    const Event &event = events[e];
    posteriors[event.previous] += posteriors[e] * (1 - shares[e]);
    if (event.alternative != kNoEvent) posteriors[event.alternative] += posteriors[e] * shares[e];
  }
  return posteriors;
}

}  // namespace nnetkit
