#include <set>

#include "bin/corpus-flags.h"
#include "bin/progress.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "nnet/inference/engine.h"
#include "nnet/train/class-names.h"
#include "nnet/train/trainer.h"

namespace nnetkit {
namespace {

/// A spreadsheet would take a name such as =1+1 for a formula, and "a for the start of a quotation.
std::string AsTextCell(std::string name) {
  if (name.find_first_of("=+-@") == 0) name.insert(name.begin(), '\'');
  if (name.find('"') == std::string::npos) return name;
  std::string quoted = "\"";
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

/// Tab-separated: a row for each true class, and a column for each chosen one.
std::string ConfusionTable(const Confusion &confusion, const ClassNames &names) {
  const auto name = [&](int32 index) { return AsTextCell(names.Name(index)); };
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
      command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"), TableIn("TARGETS-RSPECIFIER"));

  RefuseUnless(!flags.HasTranscripts() || !show_confusion,
               "needs a class for each output, and not a transcript", command, {"confusion"});
  flags.device.Select(command);
  Model model = ReadModel(in);
  if (!command.Given("frame-subsampling-factor"))
    flags.corpus.frame_subsampling_factor = UsualSubsamplingFactor(model);
  flags.CheckTargetFlags(command);
  flags.corpus.for_scoring = true;
  const std::unique_ptr<Loss> loss = flags.OpenTargets(targets, model, in);
  const Engine engine = InContext(
      in, [&] { return Engine(std::move(model), {.output_node = flags.loss.output_node}); });
  const Graph &graph = engine.GetGraph();
  flags.Open(graph);
  const Corpus corpus(graph, features, loss.get(), flags.corpus);
  const ExampleSource source(graph, corpus, ForScoring(flags.examples, *loss));
  const std::vector<Example> examples = source.InOrder();
  Progress progress(corpus.Size());
  Confusion confusion;
  Score score = Evaluate(graph, source, examples, show_confusion ? &confusion : nullptr,
                         CountUtterances(progress, corpus.Size(), examples.size()));
  score += corpus.ScoreOfSkipped();
  progress.Finish(features);
  if (show_confusion) Print(ConfusionTable(confusion, ClassNames(flags.loss.label_table)));
  Print(fmt::format("loss: {:.6g}\n", score.MeanLoss()));
  if (!flags.HasTranscripts()) {
    Print(fmt::format("accuracy: {:.1f}% ({:.10g}/{:.10g})\n", 100 * score.Accuracy(),
                      score.correct, score.trials));
  } else if (score.trials > 0) {
    Print(fmt::format("error rate: {:.2f}% ({:.10g}/{:.10g})\n", 100 * (1 - score.Accuracy()),
                      score.trials - score.correct, score.trials));
  }
}

}  // namespace nnetkit
