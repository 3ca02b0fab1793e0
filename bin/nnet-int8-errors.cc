// nnet-int8-errors: each layer's share of the error of int8, on a sample of features.

#include <deque>

#include "bin/tools.h"
#include "matrix/error.h"
#include "nnet/inference/flags.h"
#include "nnet/inference/int8-errors.h"
#include "nnet/inference/tables.h"

namespace nnetkit {

void NnetInt8Errors(CommandLine &command) {
  ComputeOptions options;
  IvectorTables ivectors;
  int32 max_frames = 3000;
  bool is_xvector = false;
  command.Describe(
      "Prints the signal-to-noise ratio of a model's output with each layer alone in int8.",
      "--frame-subsampling-factor=3 final.mdl scp:feats.scp");
  command.Flag("output-node", options.output_node, Role::kText, "The node to compute");
  command.Flag("xvector", is_xvector, "Compare one vector for each utterance");
  command.Flag("max-frames", max_frames, "Take no more utterances once they have this many frames");
  RegisterChunkFlags(command, options);
  ivectors.Register(command);
  const auto [in, from] = command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"));
  if (max_frames < 1) Fail("--max-frames must be positive, got {}", max_frames);

  const Model model = ReadModel(in);
  options.online_ivector_period = ivectors.OnlinePeriod();
  ivectors.Open(BuildGraph(model.nnet, {{options.output_node}}).Find<op::Ivector>() != nullptr);
  SequentialReader<Matrix> features(from);
  std::deque<KeyedUtterance> sample;
  std::vector<UtteranceView> views;
  for (int64 frames = 0; frames < max_frames;) {
    auto entry = features.Next();
    if (!entry) break;
    std::optional<Matrix> found = ivectors.Find(entry->key);
    if (!found) Fail("{}: utterance {} has no i-vector", from, entry->key);
    if (entry->value.NumRows() == 0) continue;
    frames += entry->value.NumRows();
    sample.push_back({entry->key, std::move(entry->value), *std::move(found)});
    views.push_back({sample.back().features, sample.back().ivectors});
  }
  if (sample.empty()) Fail("{} has no frames", from);
  try {
    const Int8Errors errors = MeasureInt8Errors(
        model.nnet, options, is_xvector ? std::optional(XvectorOptions()) : std::nullopt, views);
    for (const auto &[name, alone] : errors.layers)
      Print(fmt::format("{:5.1f} dB  {}\n", alone, name));
    Print(fmt::format("{:5.1f} dB  with all of them in int8\n", errors.together));
  } catch (const SequenceError &error) {
    Fail("{}: utterance {}: {}", from, sample[error.Sequence()].key, error.what());
  }
}

}  // namespace nnetkit
