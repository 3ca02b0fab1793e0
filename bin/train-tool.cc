#include "bin/train-tool.h"

#include <filesystem>

#include "bin/corpus-flags.h"
#include "bin/progress.h"
#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/io/output.h"
#include "matrix/text.h"
#include "nnet/compute/optimize.h"
#include "nnet/model-file.h"
#include "nnet/train/trainer.h"

namespace nnetkit {
namespace {

constexpr BaseFloat kDefaultSgdRate = 0.05f;
constexpr BaseFloat kDefaultFinalShare = 0.01f;

struct TrainFlags : CorpusFlags {
  void Register(CommandLine &command);
  /// Fills in the defaults that depend on other flags.
  void Complete(CommandLine &command, const std::string &model_out);

  TrainOptions train;
  std::string valid_features;
  std::string valid_targets;
  std::string history;
  bool resume = false;
  bool binary = true;
};

void TrainFlags::Register(CommandLine &command) {
  CorpusFlags::Register(command);
  RegisterTargets(command);
  using Method = OptimizerOptions::Method;
  command.Flag("num-epochs", train.num_epochs, 1, INT32_MAX, "Passes over the data");
  command.Flag("minibatch-size", train.minibatch_size, 1, INT32_MAX, "Chunks in a minibatch");
  command.Flag("random-crop", examples.random_crop,
               "In each epoch, take one random chunk of each utterance, and not all");
  command.Choice("optimizer", train.optimizer.method,
                 {{"adam", Method::kAdam}, {"sgd", Method::kSgd}}, "How a gradient becomes a step");
  command.Flag("momentum", train.optimizer.momentum, 0, 0.9999f, "SGD's momentum, or Adam's beta1");
  command.Flag("learning-rate", train.learning_rate, 1e-20f, 1e20f,
               "The highest rate, for the mean gradient; 0.05 by default for sgd");
  command.Flag("final-learning-rate", train.final_learning_rate, 0, 1e20f,
               "The last step's rate; by default a hundredth of --learning-rate");
  command.Choice("schedule", train.schedule,
                 {{"cosine", Schedule::kCosine},
                  {"exponential", Schedule::kExponential},
                  {"constant", Schedule::kConstant}},
                 "How the rate falls, after a short warm-up");
  command.Flag("srand", train.seed, "The seed of shuffling, cropping and dropout");
  command.Flag("valid-feats", valid_features, Role::kTableIn,
               "An rspecifier of features to score after each epoch");
  command.Flag("valid-targets", valid_targets, Role::kTableIn,
               "Their targets; by default TARGETS-RSPECIFIER");
  command.Flag("history", history, Role::kFileOut,
               "Write each epoch's loss and accuracy to this TSV file");
  command.Flag("checkpoint", train.checkpoint, Role::kFileOut,
               "By default MODEL-OUT.checkpoint, which is removed at the end; empty for none");
  command.Flag("checkpoint-steps", train.checkpoint_steps, 1, INT32_MAX,
               "Steps between checkpoints; each epoch ends with one too");
  command.Flag("resume", resume, "Go on from the checkpoint, if there is one");
  command.Flag("binary", binary, "Write a raw network in binary; a .mdl keeps its form");
}

void TrainFlags::Complete(CommandLine &command, const std::string &model_out) {
  train.examples = examples;
  train.loss = loss;
  if (!command.Given("learning-rate") && train.optimizer.method == OptimizerOptions::Method::kSgd) {
    train.learning_rate = kDefaultSgdRate;
  }
  if (!command.Given("final-learning-rate"))
    train.final_learning_rate = train.learning_rate * kDefaultFinalShare;
  const bool is_file =
      model_out != "-" && !model_out.starts_with('|') && !model_out.starts_with("/dev/");
  if (!command.Given("checkpoint") && is_file) {
    train.checkpoint = model_out + ".checkpoint";
    command.CheckPath("the checkpoint", train.checkpoint, Role::kFileOut);
  }
  if (resume && train.checkpoint.empty()) Fail("--resume needs a --checkpoint");
  if (valid_features.empty() && !valid_targets.empty()) Fail("--valid-targets needs --valid-feats");
}

/// Says, once, what the model asks for that training does not do.
void LogNotes(const Loss &loss, const Graph &graph) {
  const auto any_component = [&](const auto &test) {
    return std::ranges::any_of(graph.steps, [&](const Step &step) {
      return step.GetComponent() != nullptr && test(*step.GetComponent());
    });
  };
  if (any_component([](const Component &component) {
        return component.Type().starts_with("NaturalGradient") ||
               component.GetSetting("use-natural-gradient") == Setting(true);
      })) {
    Log("natural gradient is kept in the model, but not applied");
  }
  if (any_component([](const Component &component) {
        return component.GetSetting("self-repair-scale") > Setting(0.0f);
      })) {
    Log("self-repair is kept in the model, but not applied");
  }
  if (loss.NeedsLogProbabilities() && !any_component([](const Component &component) {
        return (component.Properties() & kGivesLogProbabilities) != 0;
      })) {
    Warn(
        "the output has objective=linear but no LogSoftmaxComponent, so its loss may have no "
        "bound");
  }
}

std::string Describe(const Score &score) {
  return fmt::format("loss {:.4f}, accuracy {:.2f}%", score.MeanLoss(), 100 * score.Accuracy());
}

void WriteHistory(const std::string &wxfilename, const std::vector<EpochRecord> &epochs) {
  const auto cells = [](const Score &score) {
    return score.weight == 0 ? "\t\t"
                             : fmt::format("\t{:.6g}\t{:.6g}", score.MeanLoss(), score.Accuracy());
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
  if (!std::filesystem::exists(path)) {
    if (flags.resume) Log("there is no checkpoint {}, so training starts afresh", Quoted(path));
    return;
  }
  if (!flags.resume) return Warn("{} will be replaced; --resume would go on from it", Quoted(path));
  Input input(path);
  trainer.Resume(input);
  Log("resuming from {}", Quoted(path));
}

void RunEpochs(const TrainFlags &flags, bool is_first_rank, Trainer &trainer) {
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
    if (is_first_rank && !flags.history.empty()) WriteHistory(flags.history, trainer.Epochs());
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
      command.Parse("MODEL-IN", "FEATS-RSPECIFIER", "TARGETS-RSPECIFIER", "MODEL-OUT");
  flags.Complete(command, out);

  const Cluster &cluster = join(flags.device);
  flags.device.Select(command);
  Model model = ReadModel(in);
  const std::unique_ptr<Loss> loss = flags.OpenTargets(targets, model, in);
  const std::unique_ptr<Loss> valid_loss =
      flags.valid_targets.empty() ? nullptr : flags.OpenTargets(flags.valid_targets, model, in);
  const Graph graph = InContext(in, [&] { return TrainingGraph(model.nnet, {loss->Outputs()}); });
  flags.Open(graph);
  const Corpus train(graph, features, loss.get(), flags.corpus);
  std::optional<Corpus> valid;
  if (!flags.valid_features.empty()) {
    valid.emplace(graph, flags.valid_features, (valid_loss ? valid_loss : loss).get(),
                  flags.corpus);
  }
  Trainer trainer(model.nnet, graph, train, valid ? &*valid : nullptr, flags.train, cluster);
  LogNotes(*loss, graph);
  ResumeIfAsked(flags, trainer);
  const bool is_first_rank = cluster.Rank() == 0;

  RunEpochs(flags, is_first_rank, trainer);
  trainer.Finish();
  if (!is_first_rank) return;
  if (!flags.history.empty()) WriteHistory(flags.history, trainer.Epochs());
  WriteModel(model, out, model.acoustic ? model.acoustic->binary : flags.binary);
  if (!command.Given("checkpoint")) std::filesystem::remove(flags.train.checkpoint);
}

}  // namespace nnetkit
