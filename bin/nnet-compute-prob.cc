// nnet-compute-prob: a model's loss and accuracy, and its confusion matrix.

#include <set>

#include "bin/corpus-flags.h"
#include "bin/tools.h"
#include "nnet/train/class-names.h"
#include "nnet/train/scoring.h"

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
  DataOptions data;
  bool show_confusion = false;
  command.Describe("Prints a model's loss and accuracy on features and their targets.",
                   "--confusion final.raw scp:test.scp ark:labels");
  flags.Register(command);
  data.Register(command);
  command.Flag("confusion", show_confusion, "Print the confusion matrix first");
  const auto [in, features, targets] =
      command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"), TableIn("TARGETS-RSPECIFIER"));

  RefuseUnless(!data.HasTranscripts() || !show_confusion,
               "needs a class for each output, and not a transcript", command, {"confusion"});
  Model model = flags.Load(command, in, data);
  data.Complete(command, model);
  ProgressBar progress;
  Confusion confusion;
  const Score score = ScoreModel(std::move(model), features, targets, data, progress,
                                 show_confusion ? &confusion : nullptr);
  progress.bar.value().Finish(features);
  if (show_confusion) Print(ConfusionTable(confusion, ClassNames(data.loss.label_table)));
  Print(fmt::format("loss: {:.6g}\n", score.MeanLoss()));
  if (!data.HasTranscripts()) {
    Print(fmt::format("accuracy: {:.1f}% ({:.10g}/{:.10g})\n", 100 * score.Accuracy(),
                      score.correct, score.trials));
  } else if (score.trials > 0) {
    Print(fmt::format("error rate: {:.2f}% ({:.10g}/{:.10g})\n", 100 * (1 - score.Accuracy()),
                      score.trials - score.correct, score.trials));
  }
}

}  // namespace nnetkit
