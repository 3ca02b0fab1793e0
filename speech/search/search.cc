// A frame has three steps: tokens read it along their arcs, the worst are pruned, and the rest go
// along epsilons.

#include "speech/search/search.h"

#include <algorithm>

#include "matrix/error.h"

namespace nnetkit {
namespace {

/// Added to a beam that max_active or min_active has set, so that the next frame has a choice.
constexpr float kBeamMargin = 0.5f;
/// The beam widens by this at each frame that has fewer tokens than min_active. With no beam at
/// all, such a frame would follow thousands of arcs to keep a few.
constexpr float kWidening = 1;
constexpr size_t kFewEvents = 1 << 13;

/// The first arc that costs less than `budget` with its pdf. Few do, so this is the hottest loop.
inline const GraphCache::Arc *FirstWithin(float budget, const GraphCache::Arc *arc,
                                          const GraphCache::Arc *end, const float *acoustic_costs) {
  while (arc != end && !(arc->cost + acoustic_costs[arc->pdf] < budget)) ++arc;
  return arc;
}

}  // namespace

Search::Search(const SearchGraph &graph, const Transitions &transitions, const SearchLimits &limits)
    : cache_(graph, transitions, limits.graph_scale), limits_(limits) {
  Restart();
}

void Search::Restart() {
  events_.assign(1, {});
  events_limit_ = kFewEvents;
  num_frames_ = 0;
  best_cost_ = 0;
  cutoff_ = limits_.beam + (limits_.min_active > 1 ? kWidening : 0);
  const int32 start = cache_.Find(cache_.Graph().Start());
  cache_.Nodes()[start].token = 0;
  tokens_.assign(1, {start, 0, 0});
  FollowEpsilons();
}

inline int32 Search::Pass(const GraphCache::Arc &arc, int32 event) {
  if (arc.phone == 0 && arc.word == 0) return event;
  events_.push_back({event, kNoEvent, 0, num_frames_, static_cast<int32>(arc.phone), arc.word});
  return static_cast<int32>(events_.size()) - 1;
}

// A node's `token` is never cleared: it counts only if that token points back to the node.
inline Search::Token *Search::TokenAt(int32 node) {
  const size_t index = cache_.Nodes()[node].token;
  return index < tokens_.size() && tokens_[index].node == node ? &tokens_[index] : nullptr;
}

inline Search::Token Search::Arrive(const GraphCache::Arc &arc, float cost, float future_cost,
                                    int32 event) {
  Token *rival = TokenAt(arc.next);
  if (rival == nullptr) {
    cache_.Nodes()[arc.next].token = static_cast<int32>(tokens_.size());
    return tokens_.emplace_back(arc.next, cost, Pass(arc, event), future_cost);
  }
  const bool wins = cost - future_cost < rival->PathCost();
  const float difference = std::abs(cost - future_cost - rival->PathCost());
  const bool joins = difference < limits_.lattice_beam;
  if (!wins && !joins) return {arc.next, cost, kNoEvent};
  const Token arrival = {arc.next, cost, Pass(arc, event), future_cost};
  const int32 loser = wins ? rival->event : arrival.event;
  if (wins) *rival = arrival;
  if (joins) {
    events_.push_back({rival->event, loser, difference});
    rival->event = static_cast<int32>(events_.size()) - 1;
  }
  return arrival;
}

// This and FollowEpsilons are flattened, or GCC calls emplace_back for each token and event.
[[gnu::flatten]] void Search::ReadFrame() {
  std::swap(tokens_, old_tokens_);
  tokens_.clear();
  const float beam = cutoff_ == limits_.beam ? cutoff_ : cutoff_ + kBeamMargin;
  float cutoff = kInfiniteCost;

  const auto arrive = [&](const GraphCache::Arc &arc, float cost, int32 event) {
    cutoff = std::min(cutoff, cost + beam);
    Arrive(arc, cost, future_costs_[arc.pdf], event);
  };
  // An arc that has not been followed waits, if it is within the beam without its added cost.
  const auto send = [&](std::span<const Token> tokens) {
    constexpr size_t kAhead = 6;
    const GraphCache::Node *nodes = cache_.Nodes();
    const GraphCache::Arc *arcs = cache_.Arcs();
    new_arcs_.clear();
    waiting_.clear();
    for (size_t t = 0; t < tokens.size(); ++t) {
      if (t + 2 * kAhead < tokens.size()) {
        __builtin_prefetch(&nodes[tokens[t + 2 * kAhead].node]);
        __builtin_prefetch(&arcs[nodes[tokens[t + kAhead].node].first_arc]);
      }
      const Token token = tokens[t];
      const GraphCache::Arc *arc = arcs + nodes[token.node].first_arc;
      const GraphCache::Arc *const end = arcs + nodes[token.node].first_epsilon;
      while ((arc = FirstWithin(cutoff - token.PathCost(), arc, end, acoustic_costs_.data())) !=
             end) {
        const float before = token.PathCost() + acoustic_costs_[arc->pdf];
        if (arc->Followed()) {
          arrive(*arc, before + arc->cost, token.event);
        } else {
          new_arcs_.push_back({token.node, static_cast<int32>(arc - arcs)});
          waiting_.push_back({token.node, before, token.event});
        }
        ++arc;
      }
    }
    // The cutoff has fallen since the first of them was tested.
    size_t count = 0;
    for (size_t i = 0; i < new_arcs_.size(); ++i) {
      new_arcs_[count] = {new_arcs_[i].node, new_arcs_[i].arc, cutoff - waiting_[i].cost};
      waiting_[count] = waiting_[i];
      count += waiting_[i].cost + arcs[new_arcs_[i].arc].cost < cutoff;
    }
    cache_.Follow({new_arcs_.data(), count});
    for (size_t i = 0; i < count; ++i) {
      const GraphCache::Arc &arc = arcs[new_arcs_[i].arc];
      const float cost = waiting_[i].cost + arc.cost;
      if (cost < cutoff && arc.Followed()) arrive(arc, cost, waiting_[i].event);
    }
  };

  // The best token goes first, since its arcs give a tight cutoff for the others'.
  std::iter_swap(old_tokens_.begin(), std::ranges::min_element(old_tokens_, {}, &Token::cost));
  send(std::span(old_tokens_).first(1));
  send(std::span(old_tokens_).subspan(1));
}

void Search::Prune() {
  const float best = std::ranges::min_element(tokens_, {}, &Token::cost)->cost;
  best_cost_ += best;
  int64 within_beam = 0;
  for (Token &token : tokens_) {
    token.cost -= best;
    within_beam += token.cost < limits_.beam;
  }
  const int64 wanted =
      std::min<int64>(std::max<int64>(within_beam, limits_.min_active), limits_.max_active);
  if (wanted == within_beam) {
    cutoff_ = limits_.beam;
  } else if (wanted >= std::ssize(tokens_)) {
    cutoff_ = std::max(cutoff_ + kBeamMargin, limits_.beam) + kWidening;
  } else {
    costs_.resize(tokens_.size());
    std::ranges::transform(tokens_, costs_.begin(), &Token::cost);
    std::ranges::nth_element(costs_, costs_.begin() + wanted - 1);
    cutoff_ = std::nextafter(costs_[wanted - 1], kInfiniteCost);
  }
  size_t count = 0;
  for (const Token token : tokens_) {
    tokens_[count] = token;
    count += token.cost < cutoff_;
  }
  tokens_.resize(count);
}

void Search::ListNewNodes(size_t first) {
  GraphCache::Node *nodes = cache_.Nodes();
  new_nodes_.clear();
  for (size_t t = first; t < tokens_.size(); ++t) {
    GraphCache::Node &node = nodes[tokens_[t].node];
    node.token = static_cast<int32>(t);
    if (node.first_arc == GraphCache::kUnlisted) new_nodes_.push_back(tokens_[t].node);
  }
  cache_.List(new_nodes_);
  new_arcs_.clear();
  for (const int32 node : new_nodes_) {
    for (int32 a = nodes[node].first_epsilon; a < nodes[node].end_arc; ++a) {
      new_arcs_.push_back({node, a});
    }
  }
  cache_.Follow(new_arcs_);
}

/// The first `num_sent` tokens have been sent already.
inline void Search::SendAlongEpsilons(Token token, int32 hops, size_t num_sent) {
  // A path that only adds to the lattice is not sent for ever round a cycle that costs nothing.
  constexpr int32 kMostHops = 6;
  const GraphCache::Node &node = cache_.Nodes()[token.node];
  for (int32 a = node.first_epsilon; a < node.end_arc; ++a) {
    const GraphCache::Arc &arc = cache_.Arcs()[a];
    const float cost = token.cost + arc.cost;
    if (!(cost < cutoff_)) continue;
    const Token *rival = TokenAt(arc.next);
    const bool late = rival != nullptr && rival < tokens_.data() + num_sent;
    if (late && hops >= kMostHops && cost - token.future_cost >= rival->PathCost()) continue;
    const Token arrival = Arrive(arc, cost, token.future_cost, token.event);
    if (late && arrival.event != kNoEvent) latecomers_.push_back({arrival, hops + 1});
  }
}

[[gnu::flatten]] void Search::FollowEpsilons() {
  constexpr size_t kSpareWork = 100000, kWorkPerToken = 100;
  size_t work = 0;
  for (size_t sent = 0; sent < tokens_.size();) {
    ListNewNodes(sent);
    for (const size_t end = tokens_.size(); sent < end; ++sent) {
      latecomers_.clear();
      SendAlongEpsilons(tokens_[sent], 0, sent + 1);
      for (size_t i = 0; i < latecomers_.size(); ++i) {
        if (work + latecomers_.size() > kSpareWork + kWorkPerToken * tokens_.size()) {
          Fail("{} has a cycle of epsilons that the search cannot leave", cache_.Graph().Name());
        }
        SendAlongEpsilons(latecomers_[i].token, latecomers_[i].hops, sent + 1);
      }
      work += latecomers_.size();
    }
  }
}

void Search::LimitMemory() {
  if (events_.size() > events_limit_) {
    if (events_.size() > INT32_MAX / 4) Fail("the lattice is too large: narrow --lattice-beam");
    new_nodes_.resize(tokens_.size());
    std::ranges::transform(tokens_, new_nodes_.begin(), &Token::event);
    PruneEvents(events_, new_nodes_, limits_.lattice_beam);
    for (size_t t = 0; t < tokens_.size(); ++t) tokens_[t].event = new_nodes_[t];
    events_limit_ = kFewEvents + 3 * events_.size();
  }

  constexpr size_t kFewNodes = 24000, kNodesPerToken = 8;
  if (cache_.NumNodes() > kFewNodes + kNodesPerToken * tokens_.size()) {
    std::vector<GraphState> states;
    for (const Token &token : tokens_) states.push_back(cache_.Nodes()[token.node].state);
    cache_.Clear();
    for (size_t t = 0; t < tokens_.size(); ++t) tokens_[t].node = cache_.Find(states[t]);
    ListNewNodes(0);
  }
}

void Search::Advance(ConstMatrixView scores, ConstMatrixView future_scores) {
  acoustic_costs_.resize(scores.cols);
  future_costs_.assign(scores.cols, 0);
  const float scale = -limits_.acoustic_scale;
  for (int32 r = 0; r < scores.rows; ++r) {
    for (int32 c = 0; c < future_scores.cols; ++c) future_costs_[c] = scale * future_scores(r, c);
    for (int32 c = 0; c < scores.cols; ++c)
      acoustic_costs_[c] = scale * scores(r, c) + future_costs_[c];
    ReadFrame();
    ++num_frames_;
    if (tokens_.empty()) {
      std::swap(tokens_, old_tokens_);
      continue;
    }
    Prune();
    if (tokens_.empty()) Fail("the scores of frame {} are not finite", num_frames_ - 1);
    FollowEpsilons();
    LimitMemory();
  }
}

float Search::CostOfEnding() const {
  float best = kInfiniteCost, best_ended = kInfiniteCost;
  for (const Token &token : tokens_) {
    best = std::min(best, token.PathCost());
    best_ended = std::min(best_ended, token.PathCost() + cache_.Nodes()[token.node].final_cost);
  }
  return best_ended - best;
}

std::vector<Event> Search::BestPath(int32 from) const {
  std::vector<Event> path;
  const int32 last = std::ranges::min_element(tokens_, {}, &Token::cost)->event;
  for (int32 e = last; e > 0; e = events_[e].previous) {
    if (events_[e].alternative != kNoEvent) continue;
    path.push_back(events_[e]);
    if (events_[e].phone != 0 && events_[e].frame < from) break;
  }
  std::ranges::reverse(path);
  return path;
}

Lattice Search::GetLattice(bool ended) const {
  const bool use_finals = ended && CostOfEnding() != kInfiniteCost;
  std::vector<Lattice::Ending> endings;
  for (const Token &token : tokens_) {
    const float final_cost = use_finals ? cache_.Nodes()[token.node].final_cost : 0;
    endings.push_back({token.event, best_cost_ + token.PathCost() + final_cost});
  }
  return {events_, endings, limits_.lattice_beam, num_frames_};
}

}  // namespace nnetkit
