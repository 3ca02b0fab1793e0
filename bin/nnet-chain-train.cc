// nnet-chain-train: one pass of training on Kaldi's chain examples.

#include "bin/chain-flags.h"
#include "bin/tools.h"
#include "matrix/log.h"
#include "nnet/model/model-file.h"
#include "nnet/train/chain-training.h"

namespace nnetkit {

void NnetChainTrain(CommandLine &command) {
  ChainFlags flags;
  ChainTrainOptions options;
  bool binary = true;
  command.Describe(
      "Makes one pass of lattice-free MMI over Kaldi's chain examples, with Kaldi's update.",
      "--xent-regularize=0.1 --leaky-hmm-coefficient=0.1 1.raw den.fst ark:merged.cegs 2.raw");
  flags.Register(command);
  options.Register(command);
  command.Flag("binary", binary, "Write the network in binary");
  const auto [in, den_fst, examples, out] =
      command.Parse(Rewritten(FileIn("MODEL-IN")), FileIn("DEN-FST"),
                    TableIn("EXAMPLES-RSPECIFIER"), FileOut("MODEL-OUT"));

  flags.Complete(command);
  Model model = ReadModel(in);
  for (const auto &[node, totals] : TrainOnChainExamples(model.nnet, den_fst, examples, options)) {
    // Kaldi's scripts find this line by what stands before its text too.
    Log("LOG (nnet-chain-train) Overall average objective function for '{}' is {} over {:g} "
        "frames.",
        node, totals.PerFrame(), totals.weight);
  }
  if (!IdentifyFile(in) || IdentifyFile(in) != IdentifyFile(out)) model.acoustic.reset();
  if (model.acoustic) model.acoustic->priors.clear();  // The objective did not count them.
  WriteModel(model, out, binary);
}

}  // namespace nnetkit
