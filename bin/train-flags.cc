#include "bin/train-flags.h"

#include "matrix/error.h"

namespace nnetkit {

using Method = OptimizerOptions::Method;

void TrainFlags::Register(CommandLine &command) {
  CorpusFlags::Register(command);
  RegisterTargets(command);
  command.Flag("fine-tune", fine_tune,
               "Change the defaults to those for a trained model and little data");
  command.Flag("num-epochs", train.num_epochs, 1, INT32_MAX, "Passes over the data");
  command.Flag("minibatch-size", train.minibatch_size, 1, INT32_MAX, "Chunks in a minibatch");
  command.Flag("random-crop", examples.random_crop,
               "In each epoch, take one random chunk of each utterance, and not all");
  command.Choice("optimizer", train.optimizer.method,
                 {{"adam", Method::kAdam}, {"sgd", Method::kSgd}, {"natural", Method::kNatural}},
                 "How a gradient becomes a step; natural is Kaldi's update");
  command.Flag("momentum", train.optimizer.momentum, 0, 0.9999f,
               "SGD's momentum, or Adam's beta1; 0 by default for natural");
  command.Flag("max-param-change", train.optimizer.max_param_change, 0, 1e20f,
               "Bounds the 2-norm of a whole step; 0 for no bound, but 2 by default for natural");
  command.Flag("backstitch-training-scale", train.optimizer.backstitch_scale, 0, 1e6f,
               "Step back by this share before each step; 0 for never");
  command.Flag("backstitch-training-interval", train.optimizer.backstitch_interval, 1, INT32_MAX,
               "Do that only at every n-th step");
  command.Flag("dropout-schedule", train.dropout_schedule, Role::kText,
               "Proportions at shares of the run, as in Kaldi: 0,0@0.2,0.5@0.5,0");
  command.Flag("freeze", train.freeze, Role::kText,
               "Hold these components still: globs of their names, with commas between them");
  command.Flag("freeze-stats", train.freeze_stats,
               "Keep the stored BatchNorm statistics, and use them in training");
  command.Flag("frame-shifts", train.frame_shifts,
               "Under subsampling, shift the features by a frame from epoch to epoch; on by "
               "default for graphs");
  command.Flag("xent-regularize", loss.mmi.xent_regularize, 0, 1e6f,
               "For graphs: the weight of the node output-xent, if there is one");
  command.Flag("l2-regularize", loss.mmi.l2_regularize, 0, 1e6f,
               "For graphs: the weight of half the outputs' squares");
  command.Flag("learning-rate", train.learning_rate, 1e-20f, 1e20f,
               "The highest rate; by default 0.05 for sgd, and the model's own for natural");
  command.Flag(
      "final-learning-rate", train.final_learning_rate, 0, 1e20f,
      "The last step's rate; by default a hundredth of --learning-rate, or for natural a tenth");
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

void TrainFlags::ChooseDefaults(const CommandLine &command) {
  const auto usually = [&](const char *flag, auto &value, auto usual) {
    if (!command.Given(flag)) value = usual;
  };
  OptimizerOptions &optimizer = train.optimizer;
  if (optimizer.method == Method::kSgd) usually("learning-rate", train.learning_rate, 0.05f);
  if (loss.target_type == TargetType::kGraph) usually("frame-shifts", train.frame_shifts, true);
  if (fine_tune) {
    usually("learning-rate", train.learning_rate, train.learning_rate / 3);
    usually("minibatch-size", train.minibatch_size, 8);
    usually("num-epochs", train.num_epochs, 15);
  }
  if (optimizer.method == Method::kNatural) {
    usually("momentum", optimizer.momentum, 0.0f);
    usually("max-param-change", optimizer.max_param_change, 2.0f);
    usually("learning-rate", train.learning_rate, 1.0f);
    optimizer.stored_rates = !command.Given("learning-rate");
    RefuseUnless(!optimizer.stored_rates, "needs --learning-rate, under --optimizer=natural",
                 command, {"final-learning-rate"});
  }
  usually("final-learning-rate", train.final_learning_rate,
          train.learning_rate * (optimizer.method == Method::kNatural ? 0.1f : 0.01f));
}

void TrainFlags::Complete(CommandLine &command, const std::string &model_out) {
  CheckTargetFlags(command);
  RefuseUnless(loss.target_type == TargetType::kGraph, "needs --target-type=graph", command,
               {"xent-regularize", "l2-regularize"});
  RefuseUnless(!HasTranscripts() || !examples.random_crop,
               "cannot act: a transcript is for its whole utterance", command, {"random-crop"});
  RefuseUnless(!train.frame_shifts ||
                   (loss.frame_subsampling_factor > 1 && loss.target_type != TargetType::kLabel),
               "needs a --frame-subsampling-factor, and targets other than labels", command,
               {"frame-shifts"});
  ChooseDefaults(command);
  train.examples = examples;
  train.loss = loss;
  const bool is_file =
      model_out != "-" && !model_out.starts_with('|') && !model_out.starts_with("/dev/");
  if (!command.Given("checkpoint") && is_file) {
    train.checkpoint = model_out + ".checkpoint";
    command.CheckPath("the checkpoint", train.checkpoint, Role::kFileOut);
  }
  if (resume && train.checkpoint.empty()) Fail("--resume needs a --checkpoint");
  if (valid_features.empty() && !valid_targets.empty()) Fail("--valid-targets needs --valid-feats");
}

}  // namespace nnetkit
