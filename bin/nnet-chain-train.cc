#include <numeric>

#include "bin/chain-tools.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "matrix/log.h"
#include "nnet/compute/seeds.h"
#include "nnet/limits.h"
#include "nnet/model/model-file.h"
#include "nnet/train/optimizer.h"

namespace nnetkit {
namespace {

struct ChainTrainFlags : ChainFlags {
  void Register(CommandLine &command) {
    store_stats = true;
    ChainFlags::Register(command);
    command.Flag("momentum", optimizer.momentum, 0, 0.9999f,
                 "It does not change the effective rate");
    command.Flag("max-param-change", optimizer.max_param_change, 0, 1e20f,
                 "Bounds the 2-norm of a step, after each component's max-change; 0 for no bound");
    command.Flag("l2-regularize-factor", optimizer.l2_factor, 0, 1e6f,
                 "Multiplies each component's l2-regularize");
    command.Flag("backstitch-training-scale", optimizer.backstitch_scale, 0, 1e6f,
                 "Step back by this share before each step; 0 for never");
    command.Flag("backstitch-training-interval", optimizer.backstitch_interval, 1, INT32_MAX,
                 "Do that only at every n-th minibatch");
    command.Flag("apply-deriv-weights", apply_deriv_weights, "Use the examples' weights of frames");
    command.Flag("store-component-stats", store_stats,
                 "Gather statistics, for BatchNorm and for self-repair");
    command.Flag("zero-component-stats", zero_stats, "Forget the old statistics first");
    command.Flag("batchnorm-stats-scale", stats_scale, 0, 1,
                 "What each minibatch leaves of BatchNorm's older statistics");
    command.Flag("optimization.min-deriv-time", min_deriv_time,
                 "No derivative passes through a frame before this time");
    command.Flag("optimization.max-deriv-time", max_deriv_time, "Nor through one after this time");
    command.Flag("optimization.max-deriv-time-relative", max_deriv_time_relative, -kMaxTimeOffset,
                 kMaxTimeOffset, "The same, counted from the last output frame");
    command.Flag("print-interval", print_interval, 1, INT32_MAX, "Minibatches between log lines");
    command.Flag("srand", seed, "The seed of dropout");
    command.Flag("binary", binary, "Write the network in binary");
    command.Ignore({"binary-write-cache", "read-cache", "write-cache", "cuda-cache-memory",
                    "cuda-memory-proportion"});
  }

  OptimizerOptions optimizer = {.method = OptimizerOptions::Method::kNatural,
                                .momentum = 0,
                                .max_param_change = 2,
                                .stored_rates = true};
  bool zero_stats = true;
  BaseFloat stats_scale = 0.8f;
  int32 print_interval = 100;
  int32 seed = 0;
  bool binary = true;
};

/// Logs what the minibatches [first, end) have added to the scores.
void LogStretch(const ChainScores &scores, ChainScores before, int32 first, int32 end) {
  for (const auto &[node, now] : scores) {
    const ChainTotals &old = before[node];
    const ChainTotals added = {now.objective - old.objective, now.l2_term - old.l2_term,
                               now.weight - old.weight};
    if (added.weight == 0) continue;
    Log("Average objective function for '{}' for minibatches {}-{} is {} over {:g} frames.", node,
        first, end - 1, PerFrame(added), added.weight);
  }
}

void LogOverall(const ChainScores &scores, std::string_view suffix) {
  for (const auto &[node, totals] : scores) {
    // Kaldi's scripts find this line by what stands before its text too.
    Log("LOG (nnet-chain-train) Overall average objective function for '{}{}' is {} over {:g} "
        "frames.",
        node, suffix, PerFrame(totals), totals.weight);
  }
}

}  // namespace

void NnetChainTrain(CommandLine &command) {
  ChainTrainFlags flags;
  command.Describe(
      "Makes one pass of lattice-free MMI over Kaldi's chain examples, with Kaldi's update.",
      "--xent-regularize=0.1 --leaky-hmm-coefficient=0.1 1.raw den.fst ark:merged.cegs 2.raw");
  flags.Register(command);
  const auto [in, den_fst, examples, out] =
      command.Parse(Rewritten(FileIn("MODEL-IN")), FileIn("DEN-FST"),
                    TableIn("EXAMPLES-RSPECIFIER"), FileOut("MODEL-OUT"));

  flags.Complete(command);
  flags.optimizer.self_repair = flags.store_stats;
  Model model = ReadModel(in);
  Nnet &nnet = model.nnet;
  std::vector<int32> components(nnet.NumComponents());
  std::iota(components.begin(), components.end(), 0);
  for (const int32 c : components) {
    if (flags.store_stats && flags.zero_stats) nnet.GetComponent(c).ZeroStats();
  }
  ChainRunner runner(nnet, den_fst, flags, true);
  Optimizer optimizer(nnet, components, flags.optimizer);

  ChainScores scores;
  ChainScores after_step_back;
  ChainScores last_logged;
  int32 step = 0;
  ForEachExample(examples, [&](const ChainExample &example) {
    bool succeeded = false;
    optimizer.Step(step, 1, [&](Gradients &gradients, bool again) {
      succeeded = runner.Run(example, MixSeeds(flags.seed + 1U, step),
                             again ? after_step_back : scores, &gradients);
      return succeeded ? std::optional(Optimizer::Totals{.sequences = example.num_sequences})
                       : std::nullopt;
    });
    for (const int32 c : components) {
      Component &component = nnet.GetComponent(c);
      if (succeeded && (component.Properties() & kIsBatchNorm) != 0 && !*component.TestMode()) {
        component.Scale(flags.stats_scale);
      }
    }
    if (++step % flags.print_interval == 0) {
      LogStretch(scores, std::exchange(last_logged, scores), step - flags.print_interval, step);
    }
    return succeeded;
  });
  if (const int32 failed = optimizer.NumFailedSteps(); failed > 0) {
    Warn("{} steps were left out, because their gradients were not finite", failed);
  }
  LogOverall(scores, "");
  LogOverall(after_step_back, "_backstitch");
  if (!IdentifyFile(in) || IdentifyFile(in) != IdentifyFile(out)) model.acoustic.reset();
  if (model.acoustic) model.acoustic->priors.clear();  // The objective did not count them.
  WriteModel(model, out, flags.binary);
}

}  // namespace nnetkit
