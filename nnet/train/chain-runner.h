#pragma once

// Runs Kaldi's chain examples through a network, for nnet-chain-train and nnet-chain-compute-prob.

#include <map>
#include <memory>

#include "nnet/chain/example.h"
#include "nnet/chain/mmi.h"
#include "nnet/compute/runner.h"
#include "nnet/nnet.h"

namespace nnetkit {

inline constexpr int32 kNoLimit = INT32_MAX;

struct ChainOptions {
  int32 min_deriv_time = INT32_MIN;
  int32 max_deriv_time = kNoLimit;
  int32 max_deriv_time_relative = kNoLimit;
  MmiOptions mmi;
  bool apply_deriv_weights = true;
  bool store_stats = false;  ///< Add each minibatch's BatchNorm statistics to the network's.
};

/// Sums over one output's frames.
struct ChainTotals {
  double objective = 0;
  double l2_term = 0;
  double weight = 0;
};

/// By the output's name.
using ChainScores = std::map<std::string, ChainTotals>;

class ChainRunner {
 public:
  /// BatchNorm and dropout act as in training, unless they are in test mode.
  ChainRunner(Nnet &nnet, const std::string &den_fst, ChainOptions options, bool backward);

  /// Adds to `scores` and, if it runs backward, to `gradients`. If the objective is not finite it
  /// returns false, and adds only Kaldi's stand-in of -10 a frame.
  bool Run(const ChainExample &example, uint64 seed, ChainScores &scores,
           Gradients *gradients = nullptr);

 private:
  /// For one set of outputs.
  struct Program {
    Program(Graph built, bool backward)
        : graph(std::move(built)), runner(graph, {.training = true, .backward = backward}) {}

    Graph graph;
    Runner runner;
  };

  Program &ProgramFor(const ChainExample &example);
  MmiResult Objective(const ChainExample::Supervision &supervision, int32 num_sequences,
                      std::span<const Value> outputs) const;

  Nnet &nnet_;
  ChainOptions options_;
  bool backward_;
  Denominator denominator_;
  std::map<std::vector<std::string>, Program> programs_;
};

}  // namespace nnetkit
