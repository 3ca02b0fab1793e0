#include "nnet/compute/runner.h"

namespace nnetkit {
namespace {

/// Plans that a runner keeps. Kaldi's examples come in a few lengths, and so do the pieces of live
/// streams.
constexpr size_t kMostPlans = 8;

}  // namespace

std::vector<Value> Runner::Forward(std::span<const Piece> pieces, std::span<const uint64> seeds) {
  return Forward(Minibatch(graph_, pieces), seeds);
}

std::vector<Value> Runner::Forward(const Minibatch &batch, std::span<const uint64> seeds) {
  return Run(batch, {}, seeds, nullptr);
}

std::vector<Value> Runner::Continue(const Minibatch &batch, const Demands &demands, Carry &carry) {
  return Run(batch, demands, {}, &carry);
}

std::vector<Value> Runner::Run(const Minibatch &batch, const Demands &demands,
                               std::span<const uint64> seeds, Carry *carry) {
  executor_.reset();
  executor_.emplace(graph_, PlanFor(batch.shapes, demands), options_, seeds);
  try {
    return executor_->Forward(batch.features, batch.ivectors, carry);
  } catch (...) {
    executor_.reset();  // Its memory may be wanted for a smaller batch.
    throw;
  }
}

const Plan &Runner::PlanFor(const std::vector<SequenceShape> &shapes, const Demands &demands) {
  const auto kept = std::find_if(plans_.begin(), plans_.end(), [&](const auto &entry) {
    return entry.shapes == shapes && entry.demands == demands;
  });
  if (kept != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, kept);
  } else {
    if (plans_.size() == kMostPlans) plans_.pop_back();
    std::vector<const Demand *> given;
    for (const auto &demand : demands) given.push_back(demand.get());
    plans_.push_front(
        {shapes, demands, given.empty() ? planner_.Make(shapes) : planner_.Make(shapes, given)});
    ++plans_made_;
  }
  return plans_.front().plan;
}

}  // namespace nnetkit
