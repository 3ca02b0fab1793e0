#include "bin/chain-tools.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "matrix/log.h"
#include "nnet/compute/seeds.h"
#include "nnet/model/model-file.h"

namespace nnetkit {

void NnetChainComputeProb(CommandLine &command) {
  ChainFlags flags;
  bool batchnorm_test_mode = true;
  bool dropout_test_mode = true;
  command.Describe("Logs a model's lattice-free MMI objective on Kaldi's chain examples.",
                   "--leaky-hmm-coefficient=0.1 final.mdl den.fst ark:valid.cegs");
  flags.Register(command);
  command.Flag("batchnorm-test-mode", batchnorm_test_mode,
               "Use the stored statistics, and not each minibatch's");
  command.Flag("dropout-test-mode", dropout_test_mode, "Turn dropout off");
  command.Ignore({"compute-accuracy", "compute-per-dim-accuracy"});
  const auto [in, den_fst, examples] =
      command.Parse(FileIn("MODEL"), FileIn("DEN-FST"), TableIn("EXAMPLES-RSPECIFIER"));

  flags.Complete(command);
  Nnet nnet = ReadModel(in).nnet;
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    for (Component *leaf : Leaves(nnet.GetComponent(c))) {
      const bool is_norm = (leaf->Properties() & kStoresStats) != 0;
      if (leaf->TestMode() != nullptr && (is_norm ? batchnorm_test_mode : dropout_test_mode))
        *leaf->TestMode() = true;
    }
  }
  ChainRunner runner(nnet, den_fst, flags, false);
  ChainScores scores;
  uint64 count = 0;
  ForEachExample(examples, [&](const ChainExample &example) {
    return runner.Run(example, MixSeeds(1, count++), scores);
  });
  for (const auto &[node, totals] : scores) {
    // Kaldi's scripts find this line by what stands before its text too.
    Log("LOG (nnet3-chain-compute-prob:PrintTotalStats():nnetkit-diagnostics.cc:0) "
        "Overall log-probability for '{}' is {} per frame, over {:g} frames.",
        node, PerFrame(totals), totals.weight);
  }
}

}  // namespace nnetkit
