#include "nnet/train/options.h"

#include <algorithm>
#include <cmath>

#include "matrix/error.h"
#include "matrix/log.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

constexpr std::string_view kNeedsGraphs = "needs --target-type=graph";
constexpr std::string_view kTakesWholeUtterances =
    "cannot act: a transcript is for its whole utterance";

}  // namespace

void DataOptions::RegisterFeatures(FlagSet &flags) {
  flags.Flag("frame-subsampling-factor", corpus.frame_subsampling_factor, 1, kMaxModulus,
             "Use the output of every n-th frame; with targets for a chain .mdl, 3 by default");
  flags.Flag("chunk-size", examples.chunk_size, 0, kMaxFrames,
             "Cut utterances into chunks of at most this many frames; 0 for never");
  flags.Flag("extra-left-context", examples.extra_left_context, 0, kMaxTimeOffset,
             "Further frames before each chunk, for a recurrent network");
  flags.Flag("extra-right-context", examples.extra_right_context, 0, kMaxTimeOffset,
             "Further frames after each chunk");
  flags.Flag("output-node", loss.output_node, Role::kText, "The node to take the output from");
}

void DataOptions::RegisterOutput(FlagSet &flags) {
  flags.Flag("label-table", loss.label_table, Role::kFileIn,
             "A symbol table, for labels and tokens that are names");
  flags.Flag("blank", loss.blank, Role::kText, "For CTC: the blank, if not <blk>, <blank> or 0");
}

void DataOptions::Register(FlagSet &flags) {
  RegisterFeatures(flags);
  RegisterOutput(flags);
  flags.Choice("target-type", loss.target_type,
               {{"label", TargetType::kLabel},
                {"alignment", TargetType::kAlignment},
                {"posterior", TargetType::kPosterior},
                {"matrix", TargetType::kMatrix},
                {"transition-ids", TargetType::kTransitionIds},
                {"graph", TargetType::kGraph},
                {"ctc", TargetType::kCtc}},
               "A word for each utterance; a form of Kaldi's for each frame; or a transcript, as "
               "a graph from compile-train-graphs or as text");
  flags.Flag("den-fst", loss.den_fst, Role::kFileIn,
             "For graphs: the denominator of lattice-free MMI");
  flags.Flag("leaky-hmm-coefficient", loss.mmi.leaky_hmm_coefficient, 0, 1,
             "For graphs: the weight of a jump to any state of the denominator");
  flags.Flag("skip-missing-targets", corpus.skip_missing_targets,
             "Leave out an utterance without a target, with a warning");
}

void DataOptions::Complete(const FlagSet &flags, const Model &model) {
  if (!flags.Given("frame-subsampling-factor"))
    corpus.frame_subsampling_factor = UsualSubsamplingFactor(model);
  const bool is_graph = loss.target_type == TargetType::kGraph;
  if (is_graph && loss.den_fst.empty()) Fail("--target-type=graph needs --den-fst");
  RefuseUnless(is_graph, kNeedsGraphs, flags, {"den-fst", "leaky-hmm-coefficient"});
  RefuseUnless(loss.target_type == TargetType::kCtc, "needs --target-type=ctc", flags, {"blank"});
  RefuseUnless(!is_graph, "cannot act: a graph holds transition-ids", flags, {"label-table"});
  RefuseUnless(!HasTranscripts() || examples.chunk_size == 0, kTakesWholeUtterances, flags,
               {"chunk-size"});
}

BaseFloat FineTuningRate(const Nnet &nnet) {
  constexpr double kForOneParameter = 7.4, kHighest = 0.02;
  double parameters = 1;
  for (int32 c = 0; c < nnet.NumComponents(); ++c)
    parameters += static_cast<double>(NumParameters(nnet.GetComponent(c)));
  return static_cast<BaseFloat>(std::min(kForOneParameter / std::sqrt(parameters), kHighest));
}

TrainOptions TrainOptions::ForFineTuning() {
  return {.optimizer = {.relative_rates = true},
          .fine_tune = true,
          .num_epochs = 15,
          .minibatch_size = 8,
          .learning_rate = 0,
          .freeze_stats = true,
          .first_model_share = 0.55f};
}

void TrainOptions::RegisterFineTuning(FlagSet &flags) {
  flags.Flag("minibatch-size", minibatch_size, 1, INT32_MAX, "Chunks in a minibatch");
  flags.Flag("freeze", freeze, Role::kText,
             "Hold these components still: globs of their names, with commas between them");
  flags.Flag("first-model-share", first_model_share, 0, 1,
             "At the end, average the model with the one before training, which gets this share");
  flags.Flag("srand", seed, "The seed of shuffling, cropping and dropout");
}

void TrainOptions::Register(FlagSet &flags) {
  using Method = OptimizerOptions::Method;
  data.Register(flags);
  optimizer.Register(flags);
  RegisterFineTuning(flags);
  flags.Choice("optimizer", optimizer.method,
               {{"adam", Method::kAdam}, {"sgd", Method::kSgd}, {"natural", Method::kNatural}},
               "How a gradient becomes an update; natural is Kaldi's way, and changes the defaults "
               "of --momentum to 0 and --max-param-change to 2");
  flags.Flag("fine-tune", fine_tune, "Take defaults that suit a trained model and little data");
  flags.Flag("num-epochs", num_epochs, 1, INT32_MAX, "Passes over the data");
  flags.Flag("random-crop", data.examples.random_crop,
             "In each epoch, take one random chunk of each utterance, and not all");
  flags.Flag("dropout-schedule", dropout_schedule, Role::kText,
             "Proportions at shares of the run, as in Kaldi: 0,0@0.2,0.5@0.5,0");
  flags.Flag("freeze-stats", freeze_stats,
             "Keep the stored BatchNorm statistics, and use them in training");
  flags.Flag("frame-shifts", frame_shifts,
             "Under subsampling, shift the features by a frame from epoch to epoch; on by default "
             "for graphs");
  flags.Flag("xent-regularize", data.loss.mmi.xent_regularize, 0, 1e6f,
             "For graphs: the weight of the node output-xent, if there is one");
  flags.Flag("l2-regularize", data.loss.mmi.l2_regularize, 0, 1e6f,
             "For graphs: the weight of half the outputs' squares");
  flags.Flag("learning-rate", learning_rate, 1e-20f, 1e20f,
             "The highest rate; by default 0.05 for sgd, and the model's own for natural");
  flags.Flag("relative-rates", optimizer.relative_rates,
             "For adam: take the rate as a share of the size of each component's weights");
  flags.Flag("final-learning-rate", final_learning_rate, 0, 1e20f,
             "The last update's rate; by default a hundredth of --learning-rate, or for natural a "
             "tenth");
  flags.Choice("schedule", schedule,
               {{"cosine", Schedule::kCosine},
                {"exponential", Schedule::kExponential},
                {"constant", Schedule::kConstant}},
               "How the rate falls, after a short warm-up");
}

void TrainOptions::Complete(const FlagSet &flags, const Model &model) {
  using Method = OptimizerOptions::Method;
  data.Complete(flags, model);
  const TargetType type = data.loss.target_type;
  RefuseUnless(type == TargetType::kGraph, kNeedsGraphs, flags,
               {"xent-regularize", "l2-regularize"});
  RefuseUnless(!data.HasTranscripts() || !data.examples.random_crop, kTakesWholeUtterances, flags,
               {"random-crop"});
  RefuseUnless(
      !frame_shifts || (data.corpus.frame_subsampling_factor > 1 && type != TargetType::kLabel),
      "needs a --frame-subsampling-factor, and targets other than labels", flags, {"frame-shifts"});
  if (flags.Given("xent-regularize") && data.loss.mmi.xent_regularize > 0 &&
      model.nnet.FindNode(XentNode(data.loss.output_node)) == nullptr) {
    Warn("--xent-regularize has no effect: the model has no node {}-xent", data.loss.output_node);
  }

  const auto by_default = [&](const char *name, auto &option, auto value) {
    if (!flags.Given(name)) option = value;
  };
  const bool natural = optimizer.method == Method::kNatural;
  if (optimizer.method == Method::kSgd) by_default("learning-rate", learning_rate, 0.05f);
  if (type == TargetType::kGraph) by_default("frame-shifts", frame_shifts, true);
  if (fine_tune) {
    const TrainOptions usual = ForFineTuning();
    const BaseFloat rate = FineTuningRate(model.nnet);
    const bool adam = optimizer.method == Method::kAdam;
    by_default("relative-rates", optimizer.relative_rates, adam);
    const bool is_relative = optimizer.relative_rates;
    by_default("learning-rate", learning_rate, is_relative ? rate : learning_rate / 30);
    by_default("minibatch-size", minibatch_size, usual.minibatch_size);
    by_default("num-epochs", num_epochs, usual.num_epochs);
    by_default("freeze-stats", freeze_stats, usual.freeze_stats);
    // A small network needs more of the way to learn a speaker, and a large one forgets sooner.
    constexpr BaseFloat kShareTimesRate = 0.0022f, kLeastShare = 0.25f;
    by_default("first-model-share", first_model_share,
               std::clamp(kShareTimesRate / rate, kLeastShare, usual.first_model_share));
  }
  RefuseUnless(optimizer.method == Method::kAdam || !optimizer.relative_rates,
               "needs --optimizer=adam", flags, {"relative-rates"});
  if (natural) {
    by_default("momentum", optimizer.momentum, 0.0f);
    by_default("max-param-change", optimizer.max_param_change, 2.0f);
    by_default("learning-rate", learning_rate, 1.0f);
    optimizer.stored_rates = !flags.Given("learning-rate");
    RefuseUnless(!optimizer.stored_rates, "needs --learning-rate, under --optimizer=natural", flags,
                 {"final-learning-rate"});
  }
  by_default("final-learning-rate", final_learning_rate, learning_rate * (natural ? 0.1f : 0.01f));
}

void CheckpointOptions::Register(FlagSet &flags) {
  flags.Flag("checkpoint", path, Role::kFileOut,
             "By default MODEL-OUT.checkpoint, which is removed at the end; empty for none");
  flags.Flag("checkpoint-steps", interval, 1, INT32_MAX,
             "Updates between checkpoints; each epoch ends with one too");
  flags.Flag("resume", resume, "Go on from the checkpoint, if there is one");
}

}  // namespace nnetkit
