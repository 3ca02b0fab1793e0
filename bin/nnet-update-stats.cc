#include "bin/corpus-flags.h"
#include "bin/progress.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "nnet/compute/optimize.h"
#include "nnet/model/model-file.h"
#include "nnet/train/renew-stats.h"

namespace nnetkit {

void NnetUpdateStats(CommandLine &command) {
  CorpusFlags flags;
  StatsOptions options = {.thaw = true};
  std::string output_node = "output";
  bool binary = true;
  command.Describe("Recomputes a model's BatchNorm and SpatialBN statistics from features.",
                   "0.raw scp:feats.scp 1.raw");
  flags.Register(command);
  command.Flag("minibatch-size", options.minibatch_size, 1, INT32_MAX, "Chunks in a minibatch");
  command.Flag("output-node", output_node, Role::kText,
               "Update the statistics that this node depends on");
  command.Flag("binary", binary, "Write a raw network in binary; a .mdl keeps its form");
  const auto [in, features, out] = command.Parse(Rewritten(FileIn("MODEL-IN")),
                                                 TableIn("FEATS-RSPECIFIER"), FileOut("MODEL-OUT"));

  flags.device.Select(command);
  Model model = ReadModel(in);
  const Graph graph = InContext(in, [&] { return TrainingGraph(model.nnet, {{output_node}}); });
  flags.Open(graph);
  const Corpus corpus(graph, features, nullptr, flags.corpus);
  const ExampleSource source(graph, corpus, flags.examples);
  Progress progress(corpus.Size());
  const std::vector<Example> examples = source.Shuffled(0);
  if (RenewStats(model.nnet, graph, source, examples, options, {},
                 CountUtterances(progress, corpus.Size(), examples.size()))) {
    progress.Finish(features);
  } else {
    Warn("{} has no statistics to update", in);
  }
  WriteModel(model, out, binary);
}

}  // namespace nnetkit
