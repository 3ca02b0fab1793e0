#include <memory>

#include "bin/compute-table.h"
#include "bin/ivector-source.h"
#include "bin/tools.h"
#include "nnet/compute/frame-outputs.h"

namespace nnetkit {
namespace {

void RegisterFrameFlags(CommandLine &command, ComputeOptions &options) {
  command.Flag("frame-subsampling-factor", options.frame_subsampling_factor,
               "Compute every n-th frame; 3 for most chain models");
  command.Flag("frames-per-chunk", options.frames_per_chunk,
               "Matters only with recurrence, optional inputs, pooling or online i-vectors");
  command.Flag("extra-left-context", options.extra_left_context,
               "Further frames before each chunk");
  command.Flag("extra-right-context", options.extra_right_context,
               "Further frames after each chunk");
  command.Flag("extra-left-context-initial", options.extra_left_context_initial,
               "If 0 or more, replaces --extra-left-context for the first chunk");
  command.Flag("extra-right-context-final", options.extra_right_context_final,
               "If 0 or more, replaces --extra-right-context for the last chunk");
  command.Flag("use-priors", options.use_priors, "Subtract the logs of a .mdl's priors");
  command.Flag("acoustic-scale", options.acoustic_scale, "Then multiply by this");
  command.Flag("apply-exp", options.apply_exp, "Then take the exponential");
}

}  // namespace

void NnetCompute(CommandLine &command) {
  ComputeFlags flags;
  IvectorSource ivectors;
  command.Describe("Runs a model on features, and writes its output for each frame.",
                   "--frame-subsampling-factor=3 final.mdl scp:feats.scp ark:out.ark");
  flags.Register(command);
  ivectors.Register(command);
  RegisterFrameFlags(command, flags.options);
  const auto [model, from, to] = command.Parse("MODEL", "FEATS-RSPECIFIER", "MATRIX-WSPECIFIER");

  flags.options.online_ivector_period = ivectors.OnlinePeriod();
  const std::unique_ptr<Engine> loaded = flags.Load(command, model);
  const Engine &engine = *loaded;
  ivectors.Open(engine.IvectorDim() > 0);
  SequentialReader<Matrix> features(from, flags.shard);
  TableWriter<Matrix> writer(to);

  const auto admit = [&](UtteranceBatch::Entry &entry) {
    std::optional<Matrix> found = ivectors.Find(entry.key);
    if (!found) return "it has no i-vector";
    entry.ivectors = std::move(*found);
    return "";
  };
  const auto compute = [&](const UtteranceBatch &batch) -> Delivery {
    const auto outputs = std::make_shared<HostRows>(ComputeFrameOutputs(engine, batch.Views()));
    return [&, outputs] {
      int32 row = 0;
      for (const UtteranceBatch::Entry &entry : batch.entries) {
        const int32 count = NumOutputRows(engine, entry.features.NumRows());
        writer.Write(entry.key, outputs->View().RowRange(row, count));
        row += count;
      }
    };
  };
  ComputeTable(features, from, flags.shard, engine.BatchFrames(),
               {admit, compute, [&] { writer.Close(); }});
}

}  // namespace nnetkit
