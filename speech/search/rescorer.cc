// Walks the old and the new language model side by side.

#include "speech/search/rescorer.h"

#include <cmath>

#include "matrix/error.h"

namespace nnetkit {
namespace {

float FiniteDifference(float new_cost, float old_cost) {
  if (!std::isfinite(new_cost - old_cost)) {
    Fail("rescore/G.carpa or rescore/G.fst is damaged: they give costs of {} and {}", new_cost,
         old_cost);
  }
  return new_cost - old_cost;
}

}  // namespace

Rescorer::Rescorer(const LanguageModel &old_model, const ConstArpa &new_model, float scale)
    : old_model_(old_model), new_model_(new_model), scale_(scale) {
  Number({old_model.Start(), {new_model.SentenceStart()}});
}

uint64 Rescorer::Number(State state) {
  const auto [entry, is_new] = numbers_.try_emplace(std::move(state), numbers_.size());
  if (is_new) states_.push_back(&entry->first);
  return entry->second;
}

std::optional<LanguageModel::Arc> Rescorer::OldArc(int32 state, int32 word) const {
  constexpr int32 kHighestOrder = 32;
  std::vector<LanguageModel::Arc> backoffs;
  float backoff_cost = 0;
  for (int32 order = 0; order < kHighestOrder; ++order) {
    std::optional<LanguageModel::Arc> arc =
        word == 0 ? LanguageModel::Arc{.cost = old_model_.FinalCost(state)}
                  : old_model_.Follow(state, word);
    if (arc && arc->cost != INFINITY) {
      arc->cost += backoff_cost;
      return arc;
    }
    backoffs.clear();
    old_model_.AddBackoffs(state, backoffs);
    if (backoffs.empty()) break;
    backoff_cost += backoffs[0].cost;
    state = backoffs[0].next;
  }
  return std::nullopt;
}

WordScorer::Arc Rescorer::ComputeArc(State state, int32 word) {
  auto &[old_state, history] = state;
  const std::optional<LanguageModel::Arc> old_arc = OldArc(old_state, word);
  const int32 known = new_model_.Known(word);
  if (!old_arc || known < 0) return {Number({old_arc ? old_arc->next : old_model_.Unigram(), {}})};
  const float cost = scale_ * FiniteDifference(new_model_.Cost(history, known), old_arc->cost);
  history.push_back(known);
  while (!history.empty() && !new_model_.Continues(history)) history.erase(history.begin());
  return {Number({old_arc->next, std::move(history)}), cost};
}

WordScorer::Arc Rescorer::Follow(uint64 state, int32 word) {
  const auto [entry, is_new] = arcs_.try_emplace({state, word});
  if (is_new) entry->second = ComputeArc(*states_[state], word);
  return entry->second;
}

float Rescorer::FinalCost(uint64 state) {
  const auto &[old_state, history] = *states_[state];
  const std::optional<LanguageModel::Arc> old_end = OldArc(old_state, 0);
  if (!old_end) return 0;
  return scale_ *
         FiniteDifference(new_model_.Cost(history, new_model_.SentenceEnd()), old_end->cost);
}

}  // namespace nnetkit
