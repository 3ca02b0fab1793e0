// nnet-chain-compute-prob: the objective on Kaldi's chain examples.

#include "bin/chain-flags.h"
#include "bin/tools.h"
#include "matrix/log.h"
#include "nnet/model/model-file.h"
#include "nnet/train/chain-training.h"

namespace nnetkit {

void NnetChainComputeProb(CommandLine &command) {
  ChainFlags flags;
  ChainScoreOptions options;
  command.Describe("Logs a model's lattice-free MMI objective on Kaldi's chain examples.",
                   "--leaky-hmm-coefficient=0.1 final.mdl den.fst ark:valid.cegs");
  flags.Register(command);
  options.Register(command);
  const auto [in, den_fst, examples] =
      command.Parse(FileIn("MODEL"), FileIn("DEN-FST"), TableIn("EXAMPLES-RSPECIFIER"));

  flags.Complete(command);
  for (const auto &[node, totals] :
       ScoreChainExamples(ReadModel(in).nnet, den_fst, examples, options)) {
    // Kaldi's scripts find this line by what stands before its text too.
    Log("LOG (nnet3-chain-compute-prob:PrintTotalStats():nnetkit-diagnostics.cc:0) "
        "Overall log-probability for '{}' is {} per frame, over {:g} frames.",
        node, totals.PerFrame(), totals.weight);
  }
}

}  // namespace nnetkit
