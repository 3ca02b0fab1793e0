#include "bin/frame-table.h"

#include "bin/model-flags.h"
#include "nnet/inference/frame-outputs.h"

namespace nnetkit {

void FrameTable::Register(CommandLine &command) {
  flags_.Register(command);
  ivectors_.Register(command);
  RegisterChunkFlags(command, flags_.options);
}

void FrameTable::RegisterPostProcessing(CommandLine &command) {
  RegisterPostProcessingFlags(command, flags_.options);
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
