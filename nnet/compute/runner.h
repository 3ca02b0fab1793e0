#pragma once

// The way into the planner and the executor, for inference, streams and training alike.

#include <list>
#include <optional>

#include "nnet/compute/minibatch.h"

namespace nnetkit {

/// Runs a graph on one minibatch after another. A runner keeps its latest plans, so minibatches
/// whose shapes repeat are planned once. For one thread at a time; the graph must outlive it.
class Runner {
 public:
  using Options = Executor::Options;

  explicit Runner(const Graph &graph, Options options = {})
      : graph_(graph), options_(options), planner_(graph, options.backward) {}

  /// A value for each of the graph's outputs, with the pieces' rows end to end. Training needs a
  /// random seed for each piece. Throws SequenceError for a piece that cannot be computed.
  std::vector<Value> Forward(std::span<const Piece> pieces, std::span<const uint64> seeds = {});
  std::vector<Value> Forward(const Minibatch &batch, std::span<const uint64> seeds = {});

  /// As Forward, for streams: each piece comes with its demand.
  using Demands = std::vector<std::shared_ptr<const Demand>>;
  std::vector<Value> Continue(const Minibatch &batch, const Demands &demands, Carry &carry);

  /// After Forward in training: hands the batch statistics to the graph's network.
  void StoreStats(Nnet &nnet) const { executor_->StoreStats(nnet); }

  /// After Forward: takes a derivative for each output, where an empty Value means zeros, and adds
  /// to `gradients`. Returns the derivative of the features, if asked for. It uses up what Forward
  /// kept, the statistics too. No derivative passes through a frame outside `times`.
  Value Backward(std::vector<Value> output_derivs, Gradients &gradients,
                 bool want_features_deriv = false, IndexRange times = {INT32_MIN, INT32_MAX}) {
    return executor_->Backward(std::move(output_derivs), gradients, want_features_deriv, times);
  }

  /// The number of minibatches that found no kept plan.
  int64 NumPlansMade() const { return plans_made_; }

 private:
  struct KeptPlan {
    std::vector<SequenceShape> shapes;
    Demands demands;
    Plan plan;
  };

  const Plan &PlanFor(const std::vector<SequenceShape> &shapes, const Demands &demands);
  std::vector<Value> Run(const Minibatch &batch, const Demands &demands,
                         std::span<const uint64> seeds, Carry *carry);

  const Graph &graph_;
  Options options_;
  Planner planner_;
  std::list<KeptPlan> plans_;  ///< The last used is first.
  int64 plans_made_ = 0;
  std::optional<Executor> executor_;
};

}  // namespace nnetkit
