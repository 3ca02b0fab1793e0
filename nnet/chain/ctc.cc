#include "nnet/chain/ctc.h"

#include <algorithm>
#include <numeric>

namespace nnetkit {

// State 2 i + 1 is within token i, and state 2 i is within the blanks before it, or at the start.
Fst CtcGraph(std::span<const int32> tokens, int32 blank) {
  const auto last = static_cast<int32>(2 * tokens.size());
  const auto symbol = [&](int32 state) { return state % 2 == 0 ? blank : tokens[state / 2]; };
  std::vector<Fst::Arc> arcs;
  for (int32 from = 0; from <= last; ++from) {
    for (int32 to = from; to <= std::min(from + 2, last); ++to) {
      if (to < from + 2 || symbol(to) != symbol(from)) arcs.push_back({from, to, symbol(to) + 1});
    }
  }
  std::vector<BaseFloat> final_costs(last + 1, Fst::kNotFinal);
  final_costs[last] = final_costs[std::max(last - 1, 0)] = 0;
  return {0, std::move(final_costs), std::move(arcs)};
}

int64 FewestCtcFrames(std::span<const int32> tokens) {
  int64 frames = std::ssize(tokens);
  for (size_t i = 1; i < tokens.size(); ++i) frames += tokens[i] == tokens[i - 1] ? 1 : 0;
  return frames;
}

std::vector<int32> Spelling(std::span<const int32> path, int32 blank) {
  std::vector<int32> tokens;
  std::unique_copy(path.begin(), path.end(), std::back_inserter(tokens));
  std::erase(tokens, blank);
  return tokens;
}

int32 EditDistance(std::span<const int32> a, std::span<const int32> b) {
  // From the part of `a` so far, to each prefix of `b`.
  std::vector<int32> distances(b.size() + 1);
  std::iota(distances.begin(), distances.end(), 0);
  for (const int32 token : a) {
    int32 diagonal = distances[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const int32 substituted = diagonal + (token == b[j] ? 0 : 1);
      diagonal = distances[j + 1];
      distances[j + 1] = std::min({substituted, diagonal + 1, distances[j] + 1});
    }
  }
  return distances.back();
}

}  // namespace nnetkit
