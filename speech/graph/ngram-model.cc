// Turns the bitmaps of an "ngram" file into plain indices, and walks its tree of histories.

#include "speech/graph/ngram-model.h"

#include <array>
#include <bit>

#include "matrix/error.h"
#include "speech/graph/transducer.h"

namespace nnetkit {
namespace {

/// Calls use(k, position) for the k-th of the first `count` bits that equal `bit`.
void ForEachBit(MappedArray<uint64> bitmap, bool bit, int64 count, const auto &use) {
  int64 k = 0;
  for (int64 w = 0; w < bitmap.size; ++w) {
    for (uint64 bits = bit ? bitmap[w] : ~bitmap[w]; bits != 0 && k < count; bits &= bits - 1) {
      use(k++, 64 * w + std::countr_zero(bits));
    }
  }
  if (k < count) Fail("it is damaged: a bitmap disagrees with the counts");
}

}  // namespace

NgramModel::NgramModel(MappedFile file, ByteReader &reader) : file_(std::move(file)) {
  const auto states = reader.Read<int64>(), arcs = reader.Read<int64>();
  const auto finals = reader.Read<int64>();
  constexpr int64 kMost = int64{1} << 30;
  if (states < 2 || states > kMost || arcs < 0 || arcs > kMost || finals < 0 || finals > states) {
    Fail("it is damaged: it claims {} states and {} arcs", states, arcs);
  }
  const auto read_bitmap = [&](int64 bits) { return reader.ReadArray<uint64>(DivideUp(bits, 64)); };
  const auto tree_bits = read_bitmap(2 * states + 1), arc_bits = read_bitmap(arcs + states + 1);
  const auto final_bits = read_bitmap(states);
  oldest_words_ = reader.ReadArray<int32>(states + 1);
  arcs_.labels = reader.ReadArray<int32>(arcs);
  backoff_costs_ = reader.ReadArray<float>(states + 1);
  final_costs_ = reader.ReadArray<float>(finals);
  arcs_.costs = reader.ReadArray<float>(arcs + 1);

  states_.resize(states + 1);
  IndexTree(tree_bits);
  IndexArcs(arc_bits);
  IndexFinals(final_bits);
  IndexBigramStates();
  sums_.emplace(states, arcs + 1);
}

/// The bitmap is "10", and then for each state a 1 for each child, and a 0.
void NgramModel::IndexTree(MappedArray<uint64> bitmap) {
  ForEachBit(bitmap, false, NumStates() + 1, [&](int64 state, int64 position) {
    const int64 first_child = position - state;
    if (first_child > NumStates() || first_child < std::min<int64>(state + 1, NumStates())) {
      Fail("it is damaged: its histories do not form a tree");
    }
    states_[state].first_child = static_cast<int32>(first_child);
  });
  for (int32 state = 0; state < NumStates(); ++state) {
    for (int32 child = states_[state].first_child; child < states_[state + 1].first_child;
         ++child) {
      states_[child].parent = state;
    }
  }
  int32 order = 1;  // The last state is among the deepest.
  for (int32 state = NumStates() - 1; state != 0; state = states_[state].parent) ++order;
  if (order > kHighestOrder) Fail("its order is {}, and the limit is {}", order, kHighestOrder);
}

/// The bitmap is a 0, and then for each state a 1 for each arc, and a 0.
void NgramModel::IndexArcs(MappedArray<uint64> bitmap) {
  ForEachBit(bitmap, false, NumStates() + 1, [&](int64 state, int64 position) {
    if (position - state > arcs_.labels.size) Fail("it is damaged: it has too many arcs");
    states_[state].first_arc = static_cast<int32>(position - state);
  });
}

void NgramModel::IndexFinals(MappedArray<uint64> bitmap) {
  ForEachBit(bitmap, true, final_costs_.size, [&](int64 index, int64 state) {
    if (state >= NumStates()) Fail("it is damaged: a final state is out of range");
    states_[state].final_index = static_cast<int32>(index);
  });
}

/// Words are numbered from 1, and nearly all have an arc from the unigram state.
void NgramModel::IndexBigramStates() {
  constexpr int32 kSpareWords = 1000;
  bigram_states_.assign(states_[1].first_arc + kSpareWords, -1);
  for (int32 child = states_[0].first_child; child < states_[1].first_child; ++child) {
    const auto word = static_cast<uint32>(oldest_words_[child]);
    if (word < bigram_states_.size()) bigram_states_[word] = child;
  }
}

void NgramModel::PrefetchState(int32 state, int32 stage) const {
  if (stage == 0)
    return __builtin_prefetch(&states_[state]), __builtin_prefetch(&states_[state + 1]);
  const WordArcs arcs = ArcsOf(state);
  constexpr int64 kFewArcs = 128;  // Of more, only a part is read.
  if (arcs.labels.size > kFewArcs) return;
  arcs.labels.Prefetch();
  arcs.costs.Prefetch();
}

void NgramModel::PrefetchLabel(int32 label) const {
  if (label >= states_[1].first_arc) return;
  __builtin_prefetch(&bigram_states_[label]);
  arcs_.labels.Range(label, 0).Prefetch();
  arcs_.costs.Range(label, 0).Prefetch();
}

float NgramModel::FinalCost(int32 state) const {
  const int32 index = states_[state].final_index;
  return index < 0 ? kInfiniteCost : final_costs_[index];
}

void NgramModel::AddBackoffs(int32 state, std::vector<Arc> &arcs) const {
  if (state != 0) arcs.push_back({0, backoff_costs_[state], states_[state].parent});
}

WordArcs NgramModel::ArcsOf(int32 state) const {
  const int32 first = states_[state].first_arc, count = states_[state + 1].first_arc - first;
  return {arcs_.labels.Range(first, count), arcs_.costs.Range(first, count), first};
}

int32 NgramModel::Child(int32 state, int32 word) const {
  if (state == 0 && static_cast<uint32>(word) < bigram_states_.size()) return bigram_states_[word];
  const int32 first = states_[state].first_child, count = states_[state + 1].first_child - first;
  const int64 position = FindLabel(oldest_words_.Range(first, count), word);
  return position < 0 ? -1 : first + static_cast<int32>(position);
}

int32 NgramModel::Destination(int32 state, int32 word) const {
  std::array<int32, kHighestOrder + 1> history;  // The oldest word is first.
  size_t length = 0;
  for (; state != 0 && length < kHighestOrder; state = states_[state].parent) {
    history[length++] = oldest_words_[state];
  }
  history[length++] = word;
  int32 destination = 0;
  while (length > 0) {
    const int32 child = Child(destination, history[--length]);
    if (child < 0) break;
    destination = child;
  }
  return destination;
}

std::optional<LanguageModel::Arc> NgramModel::Follow(int32 state, int32 label, float budget) const {
  const WordArcs arcs = ArcsOf(state);
  const int64 position = FindLabel(arcs.labels, label);
  if (position < 0) return std::nullopt;
  const float cost = arcs.costs[position];
  return Arc{label, cost, cost > budget ? 0 : Destination(state, label)};
}

int32 NgramModel::FindFew(int32 state, const LabelSet &labels, std::span<LabelCost> found) const {
  return FindFewLabels(ArcsOf(state), labels, found);
}

double NgramModel::Probability(int32 state, const LabelSet &labels) const {
  return sums_->Probability(state, ArcsOf(state), labels);
}

}  // namespace nnetkit
