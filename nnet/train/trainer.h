#pragma once

// The training driver: forward pass, loss, backward pass and update, for one minibatch after
// another. Its sources of data are a corpus (training.h) and Kaldi's examples (chain-training.h).

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nnet/compute/runner.h"
#include "nnet/train/optimizer.h"

namespace nnetkit {

/// This process's share of a minibatch, with its loss.
struct TrainingBatch {
  virtual ~TrainingBatch() = default;

  /// Called before the forward pass. Returns the learning rate.
  virtual BaseFloat Begin() { return 1; }
  /// Replaces the outputs' values by their derivatives, and returns the weight of the rows in all
  /// processes; or nothing, to skip the update. Backstitch calls it a second time, with `again`.
  virtual std::optional<double> Differentiate(std::vector<Value> &values, bool again) = 0;
  virtual void End(bool succeeded) = 0;
  virtual std::string Describe(int32 sequence) const = 0;

  std::string name;  ///< For messages.
  std::vector<std::string> outputs;
  std::vector<Piece> pieces;
  std::vector<uint64> seeds;  ///< Of each piece's dropout.
  int32 update = 0;           ///< Its number in the run, from 0.
  int64 num_sequences = 0;    ///< In all processes.
  /// No derivative passes through a frame outside these times.
  IndexRange deriv_times = {INT32_MIN, INT32_MAX};
};

/// Returns null at the end. It runs on another thread, while the minibatch before is in use.
using BatchSource = std::function<std::unique_ptr<TrainingBatch>()>;

class Trainer {
 public:
  struct Options {
    Optimizer *optimizer = nullptr;  ///< Null to compute the loss alone.
    bool store_stats = false;        ///< Add each minibatch's statistics to the network's.
  };

  /// BatchNorm and dropout act as in training, unless they are in test mode.
  Trainer(Nnet &nnet, Options options, const Cluster &cluster)
      : nnet_(nnet), options_(options), cluster_(cluster) {}

  void Run(const BatchSource &source);

 private:
  /// The graph and plans for one list of outputs.
  struct Computation {
    Computation(Graph built, Runner::Options options)
        : graph(std::move(built)), runner(graph, options) {}

    Graph graph;
    Runner runner;
  };

  Runner &RunnerFor(const std::vector<std::string> &outputs);
  /// Returns whether the loss could be computed.
  bool Train(TrainingBatch &batch);

  Nnet &nnet_;
  Options options_;
  const Cluster &cluster_;
  std::map<std::vector<std::string>, Computation> computations_;
};

}  // namespace nnetkit
