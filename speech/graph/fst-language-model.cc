// Reads a transducer's arcs as those of a language model.

#include "speech/graph/fst-language-model.h"

#include <cstddef>
#include <unordered_map>

#include "matrix/error.h"

namespace nnetkit {

FstLanguageModel::FstLanguageModel(Transducer fst)
    : fst_(std::move(fst)), sums_(fst_.NumStates(), fst_.ArcNumberLimit()) {
  // Every state of an n-gram model but one backs off, so a few states tell the label of #0.
  constexpr int32 kStatesToSearch = 16;
  for (int32 state = 0; state < std::min(kStatesToSearch, fst_.NumStates()); ++state) {
    const MappedArray<FstArc> arcs = fst_.At(state).arcs;
    for (int64 i = 0; i < arcs.size && backoff_label_ == 0; ++i) {
      if (arcs[i].output == 0) backoff_label_ = arcs[i].input;
    }
  }
}

int64 FstLanguageModel::NumLeadingBackoffs(const Transducer::State &state) {
  int64 count = 0;
  while (count < state.arcs.size &&
         (state.arcs[count].input == 0 || state.arcs[count].output == 0)) {
    ++count;
  }
  return count;
}

WordArcs FstLanguageModel::WordArcsOf(const Transducer::State &state) const {
  const int64 skipped = NumLeadingBackoffs(state);
  const MappedArray<FstArc> arcs = state.arcs.Range(skipped, state.arcs.size - skipped);
  return {arcs.Column<int32>(offsetof(FstArc, input)), arcs.Column<float>(offsetof(FstArc, cost)),
          fst_.FirstArcNumber(state) + skipped};
}

void FstLanguageModel::AddBackoffs(int32 state, std::vector<Arc> &arcs) const {
  const Transducer::State from = fst_.At(state);
  const auto add = [&](int64 i) { arcs.push_back({0, from.arcs[i].cost, from.arcs[i].next}); };
  const int64 leading = NumLeadingBackoffs(from);
  for (int64 i = 0; i < leading; ++i) add(i);
  if (backoff_label_ == 0) return;
  const int64 position = FindLabel(WordArcsOf(from).labels, backoff_label_);
  if (position >= 0) add(leading + position);
}

std::optional<LanguageModel::Arc> FstLanguageModel::Follow(int32 state, int32 label, float) const {
  const Transducer::State from = fst_.At(state);
  const MappedArray<int32> labels = WordArcsOf(from).labels;
  const int64 position = FindLabel(labels, label);
  if (position < 0 || label == backoff_label_) return std::nullopt;
  if ((position + 1 < labels.size && labels[position + 1] == label) ||
      (position > 0 && labels[position - 1] == label)) {
    Fail("{}: the state {} has two arcs for one word; run fstdeterminize on it", fst_.Name(),
         state);
  }
  const FstArc arc = from.arcs[from.arcs.size - labels.size + position];
  return Arc{arc.output, arc.cost, arc.next};
}

int32 FstLanguageModel::FindFew(int32 state, const LabelSet &labels,
                                std::span<LabelCost> found) const {
  return FindFewLabels(WordArcsOf(fst_.At(state)), labels, found);
}

double FstLanguageModel::Probability(int32 state, const LabelSet &labels) const {
  return sums_.Probability(state, WordArcsOf(fst_.At(state)), labels);
}

int32 FstLanguageModel::LabelOf(int32 word) const {
  std::call_once(labels_found_, [&] {
    std::unordered_map<int32, int32> labels;
    for (int32 state = 0; state < fst_.NumStates(); ++state) {
      const MappedArray<FstArc> arcs = fst_.At(state).arcs;
      for (int64 i = 0; i < arcs.size; ++i) labels.try_emplace(arcs[i].output, arcs[i].input);
    }
    word_labels_.assign(labels.begin(), labels.end());
    std::ranges::sort(word_labels_);
  });
  const auto found = std::ranges::lower_bound(word_labels_, std::pair(word, 0));
  return found != word_labels_.end() && found->first == word ? found->second : 0;
}

}  // namespace nnetkit
