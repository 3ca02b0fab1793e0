#include "bin/compute-table.h"
#include "bin/model-flags.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "nnet/inference/xvectors.h"

namespace nnetkit {

void NnetXvectorCompute(CommandLine &command) {
  ComputeFlags flags;
  XvectorOptions options;
  command.Describe("Runs a model that pools over time, and writes one vector for each utterance.",
                   "--output-node=tdnn6.affine final.raw scp:feats.scp ark:xvectors.ark");
  flags.Register(command);
  RegisterXvectorFlags(command, options);
  command.Ignore({"acoustic-scale", "cache-capacity", "cached-compiler-in", "cached-compiler-out",
                  "extra-left-context", "extra-left-context-initial", "extra-right-context",
                  "extra-right-context-final", "frame-subsampling-factor", "frames-per-chunk",
                  "use-shortcut"});
  const auto [model, from, to] =
      command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"), TableOut("VECTOR-WSPECIFIER"));

  const std::unique_ptr<Engine> loaded = flags.Load(command, model);
  const Engine &engine = *loaded;
  const XvectorExtractor extractor(engine, options);
  SequentialReader<Matrix> features(from, flags.shard);
  TableWriter<Vector> writer(to);

  const auto admit = [&](const UtteranceBatch::Entry &entry) {
    const int32 frames = entry.features.NumRows();
    if (extractor.Accepts(frames)) return std::string();
    return fmt::format("its {} frames give no chunk of --min-chunk-size={}", frames,
                       options.min_chunk_size);
  };
  const auto compute = [&](const UtteranceBatch &batch) -> Delivery {
    return [&, xvectors = extractor.Compute(batch.Views())] {
      for (int32 u = 0; u < xvectors.NumRows(); ++u)
        writer.Write(batch.entries[u].key, xvectors.Row(u));
    };
  };
  ComputeTable(features, from, flags.shard, engine.BatchFrames(),
               {admit, compute, [&] { writer.Close(); }});
}

}  // namespace nnetkit
