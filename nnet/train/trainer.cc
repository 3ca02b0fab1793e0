#include "nnet/train/trainer.h"

#include <future>

#include "matrix/error.h"
#include "matrix/threads.h"
#include "nnet/compute/optimize.h"
#include "nnet/inference/gpu-sample.h"

namespace nnetkit {

void Trainer::Run(const BatchSource &source) {
  const auto policy = NumThreads() > 1 ? std::launch::async : std::launch::deferred;
  for (auto next = std::async(policy, std::cref(source)); const auto batch = next.get();) {
    next = std::async(policy, std::cref(source));
    batch->End(InContext(batch->name, [&] {
      try {
        return Train(*batch);
      } catch (const SequenceError &error) {
        Fail("{}: {}", batch->Describe(error.Sequence()), error.what());
      }
    }));
  }
}

Runner &Trainer::RunnerFor(const std::vector<std::string> &outputs) {
  if (!computations_.contains(outputs)) {
    CheckGpuOnSample(nnet_, {outputs}, /*training=*/options_.optimizer != nullptr);
    computations_.try_emplace(outputs, TrainingGraph(nnet_, {outputs}),
                              Runner::Options{.training = true,
                                              .backward = options_.optimizer != nullptr,
                                              .peers = cluster_.PeersIfAny()});
  }
  return computations_.at(outputs).runner;
}

bool Trainer::Train(TrainingBatch &batch) {
  Runner &runner = RunnerFor(batch.outputs);
  const auto pass = [&](Gradients &gradients, bool again) -> std::optional<Optimizer::Totals> {
    std::vector<Value> values = runner.Forward(batch.pieces, batch.seeds);
    const std::optional<double> weight = batch.Differentiate(values, again);
    if (!weight) return std::nullopt;
    if (options_.store_stats) runner.StoreStats(nnet_);
    if (options_.optimizer != nullptr)
      runner.Backward(std::move(values), gradients, false, batch.deriv_times);
    return Optimizer::Totals{*weight, batch.num_sequences};
  };
  const BaseFloat rate = batch.Begin();
  if (options_.optimizer != nullptr)
    return options_.optimizer->Update(batch.update, rate, pass, cluster_);
  Gradients none;
  return pass(none, false).has_value();
}

}  // namespace nnetkit
