#include "bin/train-tool.h"

#include <filesystem>

#include "bin/progress.h"
#include "bin/train-flags.h"
#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/io/output.h"
#include "matrix/text.h"
#include "nnet/compute/optimize.h"
#include "nnet/model/model-file.h"
#include "nnet/train/trainer.h"

namespace nnetkit {
namespace {

bool AnyComponent(const Graph &graph, const auto &test) {
  return std::ranges::any_of(graph.steps, [&](const Step &step) {
    return step.GetComponent() != nullptr && test(*step.GetComponent());
  });
}

/// Says, once, what the model or a flag asks for that training does not do.
void LogNotes(const CommandLine &command, const TrainFlags &flags, const Loss &loss,
              const Graph &graph) {
  if (flags.train.optimizer.method != OptimizerOptions::Method::kNatural &&
      AnyComponent(graph, [](const Component &component) {
        return !component.NaturalGradients().empty() ||
               component.GetSetting("self-repair-scale") > Setting(0.0f);
      })) {
    Log("the model's natural gradient and self-repair are applied only by --optimizer=natural");
  }
  if (command.Given("xent-regularize") && flags.loss.mmi.xent_regularize > 0 &&
      loss.Outputs().size() == 1) {
    Warn("--xent-regularize has no effect: the model has no node {}-xent", flags.loss.output_node);
  }
}

std::string Describe(const Score &score) {
  const std::string loss = fmt::format("loss {:.4f}", score.MeanLoss());
  return score.trials == 0 ? loss
                           : fmt::format("{}, accuracy {:.2f}%", loss, 100 * score.Accuracy());
}

void WriteHistory(const std::string &wxfilename, const std::vector<EpochRecord> &epochs) {
  const auto cells = [](const Score &score) {
    const auto cell = [](double sum, double count) {
      return count == 0 ? "\t" : fmt::format("\t{:.6g}", sum / count);
    };
    return cell(score.loss, score.weight) + cell(score.correct, score.trials);
  };
  Output output(wxfilename, Output::kAtomic);
  output.Write("epoch\tlearning_rate\ttrain_loss\ttrain_accuracy\tvalid_loss\tvalid_accuracy\n");
  for (size_t e = 0; e < epochs.size(); ++e) {
    output.Write(fmt::format("{}\t{:.6g}{}{}\n", e + 1, epochs[e].learning_rate,
                             cells(epochs[e].train), cells(epochs[e].valid)));
  }
  output.Close();
}

void ResumeIfAsked(const TrainFlags &flags, Trainer &trainer) {
  const std::string &path = flags.train.checkpoint;
  if (!std::filesystem::is_regular_file(path)) {
    if (flags.resume) Log("there is no checkpoint {}, so training starts afresh", Quoted(path));
    return;
  }
  if (!flags.resume)
    Fail("{} is the checkpoint of an earlier run: go on with --resume, or remove it", Quoted(path));
  Input input(path);
  trainer.Resume(input);
  Log("resuming from {}", Quoted(path));
}

void RunEpochs(const TrainFlags &flags, bool is_first_rank, Trainer &trainer) {
  // The history of an earlier run stays until this one has ended well.
  const bool shows_history =
      !flags.history.empty() && (flags.resume || !IdentifyFile(flags.history));
  while (!trainer.Done()) {
    const std::string label =
        fmt::format("epoch {}/{}", trainer.NextEpoch(), flags.train.num_epochs);
    Progress progress(trainer.ExamplesLeftInEpoch(), label);
    double speed = 0;
    trainer.RunEpoch([&](int64 frames, int64 examples) {
      if (is_first_rank) progress.Add(frames, examples);
      speed = progress.FramesPerSecond();
    });
    const EpochRecord &epoch = trainer.Epochs().back();
    Log("{}: {}{}; {:.0f} frames/s", label, Describe(epoch.train),
        epoch.valid.weight > 0 ? "; validation " + Describe(epoch.valid) : "", speed);
    if (is_first_rank && shows_history) WriteHistory(flags.history, trainer.Epochs());
  }
}

}  // namespace

void Train(CommandLine &command, std::string_view summary, const JoinCluster &join) {
  TrainFlags flags;
  command.Describe(
      summary,
      "--num-epochs=20 --valid-feats=scp:valid.scp 0.raw scp:train.scp ark:labels final.raw");
  flags.Register(command);
  const auto [in, features, targets, out] =
      command.Parse(Rewritten(FileIn("MODEL-IN")), TableIn("FEATS-RSPECIFIER"),
                    TableIn("TARGETS-RSPECIFIER"), FileOut("MODEL-OUT"));

  const Cluster &cluster = join(flags.device);
  flags.device.Select(command);
  Model model = ReadModel(in);
  if (!command.Given("frame-subsampling-factor"))
    flags.corpus.frame_subsampling_factor = UsualSubsamplingFactor(model);
  flags.Complete(command, out);
  const std::unique_ptr<Loss> loss = flags.OpenTargets(targets, model, in);
  const std::unique_ptr<Loss> valid_loss =
      flags.valid_targets.empty() ? nullptr : flags.OpenTargets(flags.valid_targets, model, in);
  const Graph graph = InContext(in, [&] { return TrainingGraph(model.nnet, {loss->Outputs()}); });
  flags.Open(graph);
  const Corpus train(graph, features, loss.get(), flags.corpus);
  std::optional<Corpus> valid;
  if (!flags.valid_features.empty()) {
    flags.corpus.for_scoring = true;
    valid.emplace(graph, flags.valid_features, (valid_loss ? valid_loss : loss).get(),
                  flags.corpus);
  }
  Trainer trainer(model.nnet, graph, train, valid ? &*valid : nullptr, flags.train, cluster);
  LogNotes(command, flags, *loss, graph);
  ResumeIfAsked(flags, trainer);
  const bool is_first_rank = cluster.Rank() == 0;

  RunEpochs(flags, is_first_rank, trainer);
  trainer.Finish();
  // A decoder divides a hybrid model's output by these. A chain model's is no probability, and has
  // none.
  if (model.acoustic && loss->GetScope() == Loss::Scope::kFrame &&
      flags.loss.output_node == "output" && loss->LearnsPosteriors()) {
    model.acoustic->priors = trainer.Priors();
  }
  if (!is_first_rank) return;
  WriteModel(model, out, model.acoustic ? model.acoustic->binary : flags.binary);
  if (!flags.history.empty()) WriteHistory(flags.history, trainer.Epochs());
  if (!command.Given("checkpoint")) std::filesystem::remove(flags.train.checkpoint);
}

}  // namespace nnetkit
