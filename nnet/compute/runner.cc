#include "nnet/compute/runner.h"

namespace nnetkit {
namespace {

/// Kaldi's examples come in a few lengths, and so do the pieces of live streams.
constexpr size_t kMostPlans = 8;

}  // namespace

std::vector<Value> Runner::Forward(std::span<const Piece> pieces, std::span<const uint64> seeds) {
  return Forward(Minibatch(graph_, pieces), seeds);
}

std::vector<Value> Runner::Forward(const Minibatch &batch, std::span<const uint64> seeds) {
  executor_.reset();
  executor_.emplace(graph_, PlanFor(batch.shapes), options_, seeds);
  try {
    return executor_->Forward(batch.features, batch.ivectors);
  } catch (...) {
    executor_.reset();  // Its memory may be wanted for a smaller batch.
    throw;
  }
}

const Plan &Runner::PlanFor(const std::vector<SequenceShape> &shapes) {
  const auto kept = std::find_if(plans_.begin(), plans_.end(),
                                 [&](const auto &entry) { return entry.first == shapes; });
  if (kept != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, kept);
  } else {
    if (plans_.size() == kMostPlans) plans_.pop_back();
    plans_.emplace_front(shapes, planner_.Make(shapes));
    ++plans_made_;
  }
  return plans_.front().second;
}

}  // namespace nnetkit
