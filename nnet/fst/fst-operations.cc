#include "nnet/fst/fst-operations.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "matrix/error.h"

namespace nnetkit {
namespace {

constexpr int32 kUnreached = -1;
constexpr size_t kMaxDerivedArcs = 1 << 22;

/// For each state, the fewest arcs from it to a final state, or kUnreached.
std::vector<int32> DistancesToEnd(const Fst &fst) {
  std::vector<Fst::Arc> arcs = fst.Arcs();
  for (Fst::Arc &arc : arcs) std::swap(arc.from, arc.to);
  const Fst reversed(fst.Start(), fst.FinalCosts(), std::move(arcs));
  std::vector<int32> distances(fst.NumStates(), kUnreached);
  std::vector<int32> queue;
  const auto reach = [&](int32 state, int32 distance) {
    if (distances[state] != kUnreached) return;
    distances[state] = distance;
    queue.push_back(state);
  };
  for (int32 s = 0; s < fst.NumStates(); ++s) {
    if (fst.FinalCosts()[s] != Fst::kNotFinal) reach(s, 0);
  }
  for (size_t done = 0; done < queue.size();) {
    const int32 state = queue[done++];
    for (const Fst::Arc &arc : reversed.ArcsFrom(state)) reach(arc.to, distances[state] + 1);
  }
  return distances;
}

/// The cost of the cheapest path of epsilons from `state` to each state that has one. `budget`
/// counts the arcs that may yet be followed, which a cycle of negative cost would exhaust.
std::map<int32, BaseFloat> EpsilonClosure(const Fst &fst, int32 state, int64 &budget) {
  std::map<int32, BaseFloat> costs = {{state, 0}};
  std::vector<int32> queue = {state};
  for (size_t done = 0; done < queue.size();) {
    for (const Fst::Arc &arc : fst.ArcsFrom(queue[done++])) {
      if (--budget < 0) Fail("the FST has too many epsilon paths, or a cycle of them that gains");
      if (arc.label != Fst::kEpsilon) continue;
      const BaseFloat cost = costs[arc.from] + arc.cost;
      BaseFloat &best = costs.try_emplace(arc.to, INFINITY).first->second;
      if (cost >= best) continue;
      best = cost;
      queue.push_back(arc.to);
    }
  }
  return costs;
}

}  // namespace

void KeepCheapestOfParallelArcs(std::vector<Fst::Arc> &arcs) {
  const auto ends = [](const Fst::Arc &arc) { return std::tuple(arc.from, arc.label, arc.to); };
  std::sort(arcs.begin(), arcs.end(), [&](const Fst::Arc &a, const Fst::Arc &b) {
    return std::pair(ends(a), a.cost) < std::pair(ends(b), b.cost);
  });
  const auto parallel = [&](const Fst::Arc &a, const Fst::Arc &b) { return ends(a) == ends(b); };
  arcs.erase(std::unique(arcs.begin(), arcs.end(), parallel), arcs.end());
}

void CheckDerivedSize(const std::vector<Fst::Arc> &arcs) {
  if (arcs.size() > kMaxDerivedArcs) Fail("the graph grows beyond {} arcs", kMaxDerivedArcs);
}

Fst WithoutEpsilons(const Fst &fst) {
  if (fst.NumStates() == 0) return {};
  std::vector<int32> old_states = {fst.Start()};
  std::vector<int32> numbers(fst.NumStates(), kUnreached);
  numbers[fst.Start()] = 0;
  std::vector<BaseFloat> final_costs;
  std::vector<Fst::Arc> arcs;
  int64 budget = kMaxDerivedArcs;
  for (int32 from = 0; from < std::ssize(old_states); ++from) {
    BaseFloat &final_cost = final_costs.emplace_back(Fst::kNotFinal);
    for (const auto &[state, cost] : EpsilonClosure(fst, old_states[from], budget)) {
      final_cost = std::min(final_cost, cost + fst.FinalCosts()[state]);
      for (const Fst::Arc &arc : fst.ArcsFrom(state)) {
        if (arc.label == Fst::kEpsilon) continue;
        if (numbers[arc.to] == kUnreached) {
          numbers[arc.to] = static_cast<int32>(old_states.size());
          old_states.push_back(arc.to);
        }
        arcs.push_back({from, numbers[arc.to], arc.label, cost + arc.cost});
      }
    }
  }
  KeepCheapestOfParallelArcs(arcs);
  return {0, std::move(final_costs), std::move(arcs)};
}

Fst WithoutDeadEnds(const Fst &fst) {
  std::vector<int32> numbers = DistancesToEnd(fst);
  if (numbers.empty() || numbers[fst.Start()] == kUnreached) return {};
  std::vector<BaseFloat> final_costs;
  for (int32 s = 0; s < fst.NumStates(); ++s) {
    if (numbers[s] == kUnreached) continue;
    numbers[s] = static_cast<int32>(final_costs.size());
    final_costs.push_back(fst.FinalCosts()[s]);
  }
  std::vector<Fst::Arc> arcs;
  for (const Fst::Arc &arc : fst.Arcs()) {
    if (numbers[arc.to] == kUnreached) continue;
    arcs.push_back({numbers[arc.from], numbers[arc.to], arc.label, arc.cost});
  }
  return {numbers[fst.Start()], std::move(final_costs), std::move(arcs)};
}

std::optional<int32> ShortestLength(const Fst &fst) {
  const int32 length = fst.NumStates() == 0 ? kUnreached : DistancesToEnd(fst)[fst.Start()];
  return length == kUnreached ? std::nullopt : std::optional(length);
}

bool HasPathOfLength(const Fst &fst, int32 length) {
  if (fst.NumStates() == 0) return false;
  std::vector<int32> states = {fst.Start()};
  std::vector<int32> last_reached(fst.NumStates());
  for (int32 t = 1; t <= length; ++t) {
    std::vector<int32> next;
    for (const int32 state : states) {
      for (const Fst::Arc &arc : fst.ArcsFrom(state)) {
        if (std::exchange(last_reached[arc.to], t) != t) next.push_back(arc.to);
      }
    }
    if (next == states) break;
    states = std::move(next);
  }
  return std::ranges::any_of(states,
                             [&](int32 s) { return fst.FinalCosts()[s] != Fst::kNotFinal; });
}

}  // namespace nnetkit
