#include "bin/train-tool.h"

#include <filesystem>

#include "matrix/io/output.h"

namespace nnetkit {
namespace {

std::string Describe(const Score &score) {
  const std::string loss = fmt::format("loss {:.4f}", score.MeanLoss());
  return score.trials == 0 ? loss
                           : fmt::format("{}, accuracy {:.2f}%", loss, 100 * score.Accuracy());
}

void WriteHistory(const std::string &wxfilename, std::span<const EpochRecord> epochs) {
  const auto cells = [](const Score &score) {
    const auto cell = [](double sum, double count) {
      return count == 0 ? "\t" : fmt::format("\t{:.6g}", sum / count);
    };
    return cell(score.loss, score.weight) + cell(score.correct, score.trials);
  };
  Output output(wxfilename);
  output.Write("epoch\tlearning_rate\ttrain_loss\ttrain_accuracy\tvalid_loss\tvalid_accuracy\n");
  for (size_t e = 0; e < epochs.size(); ++e) {
    output.Write(fmt::format("{}\t{:.6g}{}{}\n", e + 1, epochs[e].learning_rate,
                             cells(epochs[e].train), cells(epochs[e].valid)));
  }
  output.Close();
}

}  // namespace

void EpochLog::Add(int64 frames, int64 count) {
  if (is_first_rank) ProgressBar::Add(frames, count);
  speed = bar.value().FramesPerSecond();
}

void EpochLog::EndEpoch(std::span<const EpochRecord> epochs) {
  bar.reset();
  const EpochRecord &last = epochs.back();
  Log("epoch {}/{}: {}{}; {:.0f} frames/s", epochs.size(), num_epochs, Describe(last.train),
      last.valid.weight > 0 ? "; validation " + Describe(last.valid) : "", speed);
  if (is_first_rank && !history.empty()) WriteHistory(history, epochs);
}

void RunTrainTool(CommandLine &command, std::string_view summary, const JoinCluster &join) {
  CorpusFlags flags;
  TrainOptions options;
  CheckpointOptions checkpoint;
  std::string valid_features, valid_targets, history;
  bool binary = true;
  command.Describe(
      summary,
      "--num-epochs=20 --valid-feats=scp:valid.scp 0.raw scp:train.scp ark:labels final.raw");
  flags.Register(command);
  options.Register(command);
  checkpoint.Register(command);
  command.Flag("valid-feats", valid_features, Role::kTableIn,
               "An rspecifier of features to score after each epoch");
  command.Flag("valid-targets", valid_targets, Role::kTableIn,
               "The targets of --valid-feats; by default TARGETS-RSPECIFIER");
  command.Flag("history", history, Role::kFileOut,
               "Write each epoch's loss and accuracy to this TSV file");
  command.Flag("binary", binary, "Write a raw network in binary; a .mdl keeps its form");
  const auto [in, features, targets, out] =
      command.Parse(Rewritten(FileIn("MODEL-IN")), TableIn("FEATS-RSPECIFIER"),
                    TableIn("TARGETS-RSPECIFIER"), FileOut("MODEL-OUT"));
  RefuseUnless(!valid_features.empty(), "needs --valid-feats", command, {"valid-targets"});
  const bool is_file = out != "-" && !out.starts_with('|') && !out.starts_with("/dev/");
  const bool has_own_checkpoint = is_file && !command.Given("checkpoint");
  if (has_own_checkpoint) {
    checkpoint.path = out + ".checkpoint";
    command.CheckPath("the checkpoint", checkpoint.path, Role::kFileOut);
  }

  const Cluster &cluster = join(flags.device);
  Model model = flags.Load(command, in, options.data);
  options.Complete(command, model);
  const std::shared_ptr<Loss> loss = OpenLoss(targets, options.data.loss, model);
  TrainingRun run = {options, checkpoint, {IndexedTable<Matrix>(features), loss}};
  if (!valid_features.empty()) {
    run.valid.emplace(LabelledFeatures{
        IndexedTable<Matrix>(valid_features),
        valid_targets.empty() ? loss : OpenLoss(valid_targets, options.data.loss, model)});
  }
  EpochLog log;
  log.num_epochs = options.num_epochs;
  log.is_first_rank = cluster.Rank() == 0;
  // The history of an earlier run stays until this one has ended well.
  if (checkpoint.resume || !IdentifyFile(history)) log.history = history;
  const std::vector<EpochRecord> epochs = Train(model, std::move(run), log, cluster);

  if (!log.is_first_rank) return;
  WriteModel(model, out, model.acoustic ? model.acoustic->binary : binary);
  if (!history.empty()) WriteHistory(history, epochs);
  if (has_own_checkpoint) std::filesystem::remove(checkpoint.path);
}

}  // namespace nnetkit
