#include "bin/corpus-flags.h"

#include "matrix/error.h"
#include "nnet/limits.h"

namespace nnetkit {

void CorpusFlags::Register(CommandLine &command) {
  device.Register(command);
  ivectors.Register(command);
  command.Flag("frame-subsampling-factor", corpus.frame_subsampling_factor, 1, kMaxModulus,
               "Use the output of every n-th frame");
  command.Flag("chunk-size", examples.chunk_size, 0, kMaxFrames,
               "Cut utterances into chunks of at most this many frames; 0 for never");
  command.Flag("extra-left-context", examples.extra_left_context, 0, kMaxTimeOffset,
               "Further frames before each chunk, for a recurrent network");
  command.Flag("extra-right-context", examples.extra_right_context, 0, kMaxTimeOffset,
               "Further frames after each chunk");
}

void CorpusFlags::RegisterTargets(CommandLine &command) {
  command.Choice("target-type", loss.target_type,
                 {{"label", TargetType::kLabel},
                  {"alignment", TargetType::kAlignment},
                  {"posterior", TargetType::kPosterior},
                  {"matrix", TargetType::kMatrix}},
                 "A word for each utterance, or one of Kaldi's forms for each frame");
  command.Flag("label-table", loss.label_table, Role::kFileIn,
               "A symbol table, for labels that are names");
  command.Flag("skip-missing-targets", corpus.skip_missing_targets,
               "Leave out an utterance without a target, with a warning");
}

std::unique_ptr<Loss> CorpusFlags::OpenTargets(const std::string &rspecifier, const Model &model,
                                               const std::string &name) {
  InContext(name, [&] { model.nnet.GetNode(loss.output_node); });
  loss.frame_subsampling_factor = corpus.frame_subsampling_factor;
  return OpenLoss(rspecifier, loss, model);
}

void CorpusFlags::Open(const Graph &graph) {
  corpus.online_ivector_period = ivectors.OnlinePeriod();
  ivectors.Open(graph.Find<op::Ivector>() != nullptr);
  corpus.find_ivectors = [this](const std::string &key) { return ivectors.Find(key); };
}

ProgressCallback CountUtterances(Progress &progress, int64 num_utterances, size_t num_examples) {
  const auto share = [=](int64 examples) {
    return examples * num_utterances / static_cast<int64>(num_examples);
  };
  return [&progress, share, done = int64{0}](int64 frames, int64 examples) mutable {
    progress.Add(frames, share(done + examples) - share(done));
    done += examples;
  };
}

}  // namespace nnetkit
