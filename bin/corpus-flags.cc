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
                  {"matrix", TargetType::kMatrix},
                  {"transition-ids", TargetType::kTransitionIds},
                  {"graph", TargetType::kGraph},
                  {"ctc", TargetType::kCtc}},
                 "A word for each utterance; a form of Kaldi's for each frame; or a transcript, as "
                 "a graph from compile-train-graphs or as text");
  command.Flag("output-node", loss.output_node, Role::kText, "The node that the targets are for");
  command.Flag("den-fst", loss.den_fst, Role::kFileIn,
               "For graphs: the denominator of lattice-free MMI");
  command.Flag("leaky-hmm-coefficient", loss.mmi.leaky_hmm_coefficient, 0, 1,
               "For graphs: the weight of a jump to any state of the denominator");
  command.Flag("label-table", loss.label_table, Role::kFileIn,
               "A symbol table, for labels that are names");
  command.Flag("blank", loss.blank, Role::kText, "For ctc: the blank, if not <blk>, <blank> or 0");
  command.Flag("skip-missing-targets", corpus.skip_missing_targets,
               "Leave out an utterance without a target, with a warning");
}

void CorpusFlags::CheckTargetFlags(const CommandLine &command) {
  loss.frame_subsampling_factor = corpus.frame_subsampling_factor;
  const bool is_graph = loss.target_type == TargetType::kGraph;
  if (is_graph && loss.den_fst.empty()) Fail("--target-type=graph needs --den-fst");
  RefuseUnless(is_graph, "needs --target-type=graph", command,
               {"den-fst", "leaky-hmm-coefficient"});
  RefuseUnless(!is_graph, "cannot act: a graph holds transition-ids", command, {"label-table"});
  RefuseUnless(!HasTranscripts() || examples.chunk_size == 0,
               "cannot act: a transcript is for its whole utterance", command, {"chunk-size"});
}

void RefuseUnless(bool can_act, std::string_view reason, const CommandLine &command,
                  std::initializer_list<const char *> flags) {
  for (const char *flag : flags) {
    if (!can_act && command.Given(flag)) Fail("--{} {}", flag, reason);
  }
}

std::unique_ptr<Loss> CorpusFlags::OpenTargets(const std::string &rspecifier, const Model &model,
                                               const std::string &name) {
  InContext(name, [&] { model.nnet.GetNode(loss.output_node); });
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
