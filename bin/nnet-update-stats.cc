// nnet-update-stats: recomputes the statistics of a model's normalisation layers.

#include "bin/corpus-flags.h"
#include "bin/tools.h"
#include "nnet/train/scoring.h"

namespace nnetkit {

void NnetUpdateStats(CommandLine &command) {
  CorpusFlags flags;
  DataOptions data;
  int32 minibatch_size = 32;
  bool binary = true;
  command.Describe("Recomputes a model's BatchNorm and SpatialBN statistics from features.",
                   "0.raw scp:feats.scp 1.raw");
  flags.Register(command);
  data.RegisterFeatures(command);
  command.Flag("minibatch-size", minibatch_size, 1, INT32_MAX, "Chunks in a minibatch");
  command.Flag("binary", binary, "Write a raw network in binary; a .mdl keeps its form");
  const auto [in, features, out] = command.Parse(Rewritten(FileIn("MODEL-IN")),
                                                 TableIn("FEATS-RSPECIFIER"), FileOut("MODEL-OUT"));

  Model model = flags.Load(command, in, data);
  ProgressBar progress;
  if (UpdateStats(model.nnet, features, data, minibatch_size, progress)) {
    progress.bar.value().Finish(features);
  } else {
    Warn("{} has no statistics to update", in);
  }
  WriteModel(model, out, binary);
}

}  // namespace nnetkit
