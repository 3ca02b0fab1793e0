#pragma once

// Searches and sums over the arcs of one state of a language model, which are in label order.

#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>
#include <mutex>

#include "speech/graph/language-model.h"
#include "speech/graph/mapped-file.h"

namespace nnetkit {

/// The first position from `from` on whose label is at least `label`. Labels are distinct
/// integers, which bounds the position; where nearly all occur, as in the unigram state, the
/// bounds alone give the answer.
inline int64 SeekLabel(MappedArray<int32> labels, int64 from, int32 label) {
  if (from == labels.size || labels[from] >= label) return from;
  const int64 last = labels.size - 1;
  if (labels[last] < label) return labels.size;
  int64 below = std::max(from, last - 1 - (int64{labels[last]} - label));
  int64 count = std::min(last, from + (int64{label} - labels[from])) - below;
  while (count > 1) {
    const int64 half = count / 2;
    below += labels[below + half] < label ? half : 0;
    count -= half;
  }
  return below + 1;
}

/// The first range that ends after `label`.
inline LabelSet::iterator SeekRange(LabelSet::iterator first, LabelSet::iterator last,
                                    int32 label) {
  if (first == last || first->end > label) return first;
  for (auto count = last - first; count > 1; count -= count / 2) {
    first += first[count / 2].end <= label ? count / 2 : 0;
  }
  return first + 1;
}

/// The position of `label`, or -1.
inline int64 FindLabel(MappedArray<int32> labels, int32 label) {
  const int64 position = SeekLabel(labels, 0, label);
  return position < labels.size && labels[position] == label ? position : -1;
}

/// As ForEachRun, by the set's table. Labels are tested 64 at a time, without a branch, so that the
/// table's cache misses overlap.
void ForEachMember(MappedArray<int32> labels, const LabelSet &set, const auto &use) {
  const auto limit = static_cast<uint32>(set.back().end);
  for (int64 first = 0; first < labels.size; first += 64) {
    uint64 members = 0;
    for (int64 i = 0; i < std::min<int64>(64, labels.size - first); ++i) {
      const auto label = static_cast<uint32>(labels[first + i]);
      members |= uint64{(set.memberships[std::min(label, limit)] & set.bit) != 0} << i;
    }
    for (; members != 0; members &= members - 1) {
      const int64 position = first + std::countr_zero(members);
      if (!use(position, position + 1)) return;
    }
  }
}

/// Calls use(first, end) for each run of `labels` that lies in a range of `set`, until that returns
/// false. The labels and the ranges take turns to leap to the other's position.
void ForEachRun(MappedArray<int32> labels, const LabelSet &set, const auto &use) {
  constexpr int64 kTestsPerLeap = 4;
  if (set.bit != 0 && labels.size < kTestsPerLeap * std::ssize(set)) {
    return ForEachMember(labels, set, use);
  }
  int64 first = 0;
  for (auto range = set.begin(); range != set.end();) {
    first = SeekLabel(labels, first, range->begin);
    if (first == labels.size) return;
    if (const int32 label = labels[first]; label >= range->end) {
      range = SeekRange(range + 1, set.end(), label);
      continue;
    }
    const int64 end = SeekLabel(labels, first + 1, range->end);
    if (!use(first, end)) return;
    first = end;
    ++range;
  }
}

struct WordArcs {
  MappedArray<int32> labels;
  MappedArray<float> costs;
  int64 first_number = 0;  ///< Of the first arc, among all the model's.
};

/// As LanguageModel::FindFew.
int32 FindFewLabels(const WordArcs &arcs, const LabelSet &set,
                    std::span<LanguageModel::LabelCost> found);

/// Sums the probabilities of ranges of arcs, as differences of running sums. A state's sums are
/// made when it is first met, and only their pages take memory. Threads may share this.
class ArcSums {
 public:
  ArcSums(int64 num_states, int64 num_arcs);

  double Probability(int32 state, const WordArcs &arcs, const LabelSet &labels) const;

 private:
  const double *RunningSums(int32 state, const WordArcs &arcs) const;

  std::unique_ptr<double[]> sums_;
  std::unique_ptr<std::atomic<bool>[]> ready_;
  mutable std::mutex mutex_;
};

}  // namespace nnetkit
