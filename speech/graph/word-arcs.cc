// Intersects a state's arcs with a set of labels.

#include "speech/graph/word-arcs.h"

#include <cfloat>
#include <cmath>

namespace nnetkit {

int32 FindFewLabels(const WordArcs &arcs, const LabelSet &set,
                    std::span<LanguageModel::LabelCost> found) {
  int32 count = 0;
  ForEachRun(arcs.labels, set, [&](int64 first, int64 end) {
    if (count + end - first > std::ssize(found)) count = -1;
    for (int64 i = first; i < end && count >= 0; ++i)
      found[count++] = {arcs.labels[i], arcs.costs[i]};
    return count >= 0;
  });
  return count;
}

ArcSums::ArcSums(int64 num_states, int64 num_arcs)
    : sums_(std::make_unique_for_overwrite<double[]>(num_arcs)),
      ready_(std::make_unique<std::atomic<bool>[]>(num_states)) {}

const double *ArcSums::RunningSums(int32 state, const WordArcs &arcs) const {
  double *sums = &sums_[arcs.first_number];
  if (ready_[state].load(std::memory_order_acquire)) return sums;
  const std::lock_guard lock(mutex_);
  if (!ready_[state]) {
    double sum = 0;
    for (int64 i = 0; i < arcs.costs.size; ++i) sums[i] = sum += std::exp(-arcs.costs[i]);
    ready_[state] = true;
  }
  return sums;
}

double ArcSums::Probability(int32 state, const WordArcs &arcs, const LabelSet &labels) const {
  constexpr int64 kFewArcs = 8;  // These cost less to sum than their running sums cost to fetch.
  const double *sums = arcs.labels.size > kFewArcs ? RunningSums(state, arcs) : nullptr;
  double total = 0;
  ForEachRun(arcs.labels, labels, [&](int64 first, int64 end) {
    if (sums == nullptr) {
      for (int64 i = first; i < end; ++i) total += std::exp(-arcs.costs[i]);
    } else {
      // A difference that is lost in rounding must not make its words impossible.
      const double before = first == 0 ? 0 : sums[first - 1];
      total += std::max(sums[end - 1] - before, before * DBL_EPSILON);
    }
    return true;
  });
  return total;
}

}  // namespace nnetkit
