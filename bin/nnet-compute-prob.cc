#include <set>

#include "bin/corpus-flags.h"
#include "bin/progress.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "matrix/io/symbol-table.h"
#include "nnet/compute/engine.h"
#include "nnet/train/trainer.h"

namespace nnetkit {
namespace {

/// Tab-separated: a row for each true class, and a column for each chosen one.
std::string ConfusionTable(Confusion confusion, const std::string &label_table) {
  std::optional<SymbolTable> symbols;
  if (!label_table.empty()) symbols.emplace(label_table);
  const auto name = [&](int32 index) {
    return symbols ? symbols->Name(index) : std::to_string(index);
  };
  std::set<int32> classes;
  for (const auto &[pair, weight] : confusion) classes.insert({pair.first, pair.second});
  std::string table = "true\\chosen";
  for (const int32 chosen : classes) table += '\t' + name(chosen);
  for (const int32 truth : classes) {
    table += '\n' + name(truth);
    for (const int32 chosen : classes) {
      const auto cell = confusion.find({truth, chosen});
      table += fmt::format("\t{:.10g}", cell == confusion.end() ? 0 : cell->second);
    }
  }
  return table + '\n';
}

}  // namespace

void NnetComputeProb(CommandLine &command) {
  CorpusFlags flags;
  bool show_confusion = false;
  command.Describe("Prints a model's loss and accuracy on features and their targets.",
                   "--confusion final.raw scp:test.scp ark:labels");
  flags.Register(command);
  flags.RegisterTargets(command);
  command.Flag("confusion", show_confusion, "Print the confusion matrix first");
  const auto [in, features, targets] =
      command.Parse("MODEL", "FEATS-RSPECIFIER", "TARGETS-RSPECIFIER");

  flags.device.Select(command);
  Model model = ReadModel(in);
  const std::unique_ptr<Loss> loss = flags.OpenTargets(targets, model, in);
  const Engine engine = InContext(in, [&] { return Engine(std::move(model), {}); });
  const Graph &graph = engine.GetGraph();
  flags.Open(graph);
  const Corpus corpus(graph, features, loss.get(), flags.corpus);
  const ExampleSource source(graph, corpus, ForScoring(flags.examples, *loss));
  const std::vector<Example> examples = source.InOrder();
  Progress progress(corpus.Size());
  Confusion confusion;
  const Score score = Evaluate(graph, source, examples, show_confusion ? &confusion : nullptr,
                               CountUtterances(progress, corpus.Size(), examples.size()));
  progress.Finish(features);
  if (show_confusion) Print(ConfusionTable(confusion, flags.loss.label_table));
  Print(fmt::format("loss: {:.6g}\naccuracy: {:.1f}% ({:.10g}/{:.10g})\n", score.MeanLoss(),
                    100 * score.Accuracy(), score.correct, score.trials));
}

}  // namespace nnetkit
