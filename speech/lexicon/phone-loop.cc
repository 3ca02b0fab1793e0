// Finds which transitions follow each sound in a graph, and runs Viterbi backward through them.

#include "speech/lexicon/phone-loop.h"

#include <algorithm>
#include <map>

#include "speech/lexicon/pronunciation.h"

namespace nnetkit {
namespace {

/// Calls use(left phone, transition-id) for the arcs that start a phone, breadth first. Words share
/// their contexts, so a small part of a graph shows nearly all that are common.
void SampleContexts(const Transducer &graph, const Transitions &transitions, const auto &use) {
  constexpr int64 kMostArcs = 300000;
  std::vector<std::pair<int32, int32>> queue = {{graph.Start(), 0}};
  std::vector<bool> seen(graph.NumStates());
  int64 num_arcs = 0;
  for (size_t i = 0; i < queue.size() && num_arcs < kMostArcs; ++i) {
    const auto [state, left] = queue[i];
    const MappedArray<FstArc> arcs = graph.At(state).arcs;
    for (int64 a = 0; a < arcs.size; ++a, ++num_arcs) {
      const FstArc arc = arcs[a];
      const bool starts_phone = arc.input > 0 && arc.input < std::ssize(transitions) &&
                                transitions[arc.input].StartsPhone();
      if (starts_phone) use(left, arc.input);
      if (static_cast<uint32>(arc.next) >= seen.size() || seen[arc.next]) continue;
      seen[arc.next] = true;
      queue.emplace_back(arc.next, starts_phone ? transitions[arc.input].phone : left);
    }
  }
}

/// The position of `value` in `values`, to which it is added if it is new.
template <class T>
int32 NumberOf(T value, std::vector<T> &values, std::map<T, int32> &numbers) {
  const auto [number, is_new] = numbers.try_emplace(value, values.size());
  if (is_new) values.push_back(value);
  return number->second;
}

}  // namespace

std::optional<PhoneLoop> PhoneLoop::Of(const Transducer &graph, const Transitions &transitions,
                                       const Phones &phones) {
  std::map<int32, int32> loop_pdfs;  // By tuple.
  for (const Transition &transition : transitions) {
    if (transition.hmm_state != 0) return std::nullopt;
    if (transition.self_loop) loop_pdfs[transition.tuple] = transition.pdf;
  }
  const auto sound_of = [&](int32 phone) {
    return WithPosition(phone, PhonePosition::kBegin, phones);
  };
  PhoneLoop loop;
  loop.by_column_ = transitions;
  std::map<State, int32> state_numbers;
  std::map<Column, int32> column_numbers;
  for (Transition &transition : std::span(loop.by_column_).subspan(1)) {
    const auto loop_pdf = loop_pdfs.find(transition.tuple);
    if (loop_pdf == loop_pdfs.end()) return std::nullopt;
    const int32 state =
        NumberOf({sound_of(transition.phone), loop_pdf->second}, loop.states_, state_numbers);
    transition.pdf = NumberOf({transition.pdf, state}, loop.columns_, column_numbers);
  }

  std::vector<std::vector<bool>> follows(phones.size());  // By left phone, and then by column.
  SampleContexts(graph, transitions, [&](int32 left, int32 id) {
    follows[left].resize(loop.columns_.size());
    follows[left][loop.by_column_[id].pdf] = true;
  });
  loop.followers_.resize(phones.size());
  for (int32 left = 1; left < std::ssize(phones); ++left) {
    for (size_t column = 0; column < follows[left].size(); ++column) {
      if (follows[left][column]) loop.followers_[sound_of(left)].push_back(loop.columns_[column]);
    }
  }
  for (std::vector<Column> &followers : loop.followers_) {
    std::ranges::sort(followers);
    followers.erase(std::unique(followers.begin(), followers.end()), followers.end());
  }
  return loop;
}

void PhoneLoop::StepBack(const float *scores, Vector &future) const {
  // A new phone is charged about what a language model would ask. A context that the sample missed
  // is as good as the best one, less a penalty.
  constexpr float kPhoneCost = 2, kUnseenContextCost = 8;
  Vector exits(followers_.size(), -INFINITY);
  for (size_t sound = 0; sound < followers_.size(); ++sound) {
    float best = -INFINITY;
    for (const auto [pdf, state] : followers_[sound])
      best = std::max(best, scores[pdf] + future[state]);
    exits[sound] = best;
  }
  const float best_exit = std::ranges::max(exits);
  if (best_exit == -INFINITY) return;
  for (size_t sound = 0; sound < exits.size(); ++sound) {
    const float least = followers_[sound].empty() ? best_exit : best_exit - kUnseenContextCost;
    exits[sound] = std::max(exits[sound], least) - kPhoneCost;
  }
  for (size_t s = 0; s < states_.size(); ++s) {
    future[s] =
        std::max(scores[states_[s].loop_pdf] + future[s], exits[states_[s].sound]) - best_exit;
  }
}

PhoneLoop::Frames PhoneLoop::LookAhead(ConstMatrixView scores, int32 count) const {
  const auto num_columns = static_cast<int32>(columns_.size());
  Frames frames = {Matrix(count, num_columns), Matrix(count, num_columns)};
  Vector future(states_.size());
  for (int32 t = scores.rows - 1; t >= 0; --t) {
    const float *row = scores.Row(t);
    if (t < count) {
      const VectorView now = frames.scores.Row(t), later = frames.future_scores.Row(t);
      for (int32 c = 0; c < num_columns; ++c) {
        now[c] = row[columns_[c].pdf];
        later[c] = future[columns_[c].state];
      }
    }
    if (t > 0) StepBack(row, future);
  }
  return frames;
}

}  // namespace nnetkit
