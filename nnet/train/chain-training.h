#pragma once

// Lattice-free MMI on Kaldi's chain examples, with Kaldi's update and its log lines. Each entry of
// the table is a minibatch. One whose objective is not finite is named, and skipped.

#include <map>

#include "matrix/options/flag-set.h"
#include "nnet/chain/mmi-options.h"
#include "nnet/train/optimizer.h"

namespace nnetkit {

/// Each has the meaning of Kaldi's flag of the same name.
struct ChainTrainOptions {
  void Register(FlagSet &flags);

  MmiOptions mmi;
  OptimizerOptions optimizer = {.method = OptimizerOptions::Method::kNatural,
                                .momentum = 0,
                                .max_param_change = 2,
                                .stored_rates = true};
  bool apply_deriv_weights = true;
  bool store_stats = true;
  bool zero_stats = true;
  BaseFloat stats_scale = 0.8f;
  int32 min_deriv_time = INT32_MIN;
  int32 max_deriv_time = INT32_MAX;
  int32 max_deriv_time_relative = INT32_MAX;
  int32 print_interval = 100;
  int32 seed = 0;
};

struct ChainScoreOptions {
  void Register(FlagSet &flags);

  MmiOptions mmi;
  bool batchnorm_test_mode = true;
  bool dropout_test_mode = true;
};

/// Sums over one output's frames.
struct ChainTotals {
  /// The objective for each frame, as "-0.1", or with an l2 term as "-0.1 + -0.02 = -0.12".
  std::string PerFrame() const;

  double objective = 0;
  double l2_term = 0;
  double weight = 0;
};

/// By the output's name. Backstitch's second passes are under NAME_backstitch.
using ChainScores = std::map<std::string, ChainTotals>;

/// Makes one pass over the table `examples`.
ChainScores TrainOnChainExamples(Nnet &nnet, const std::string &den_fst,
                                 const std::string &examples, const ChainTrainOptions &options);
ChainScores ScoreChainExamples(Nnet nnet, const std::string &den_fst, const std::string &examples,
                               const ChainScoreOptions &options);

}  // namespace nnetkit
