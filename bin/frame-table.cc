#include "bin/frame-table.h"

#include "nnet/compute/frame-outputs.h"

namespace nnetkit {

void FrameTable::Register(CommandLine &command) {
  ComputeOptions &options = flags_.options;
  flags_.Register(command);
  ivectors_.Register(command);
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
}

void FrameTable::RegisterPostProcessing(CommandLine &command) {
  ComputeOptions &options = flags_.options;
  command.Flag("use-priors", options.use_priors, "Subtract the logs of a .mdl's priors");
  command.Flag("acoustic-scale", options.acoustic_scale, "Then multiply by this");
  command.Flag("apply-exp", options.apply_exp, "Then take the exponential");
}

void FrameTable::Open(const CommandLine &command, const std::string &model,
                      const std::string &rspecifier, const ComputeFlags::Inspector &inspect) {
  flags_.options.online_ivector_period = ivectors_.OnlinePeriod();
  engine_ = flags_.Load(command, model, inspect);
  ivectors_.Open(engine_->IvectorDim() > 0);
  rspecifier_ = rspecifier;
  features_ = std::make_unique<SequentialReader<Matrix>>(rspecifier, flags_.shard);
}

void FrameTable::ComputeInto(const std::string &wspecifier) {
  const Engine &engine = *engine_;
  TableWriter<Matrix> writer(wspecifier);
  const auto admit = [&](UtteranceBatch::Entry &entry) {
    std::optional<Matrix> found = ivectors_.Find(entry.key);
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
  ComputeTable(*features_, rspecifier_, flags_.shard, engine.BatchFrames(),
               {admit, compute, [&] { writer.Close(); }});
}

}  // namespace nnetkit
