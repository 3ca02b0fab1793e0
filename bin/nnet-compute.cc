// nnet-compute: a model's output for each frame.

#include "bin/compute-table.h"
#include "bin/tools.h"

namespace nnetkit {

void NnetCompute(CommandLine &command) {
  command.Describe("Runs a model on features, and writes its output for each frame.",
                   "--frame-subsampling-factor=3 final.mdl scp:feats.scp ark:out.ark");
  TableTool tool(command);
  tool.RegisterFrameFlags();
  RegisterPostProcessingFlags(command, tool.options);
  const auto [in, from, to] =
      command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"), TableOut("MATRIX-WSPECIFIER"));

  const PreparedModel model = tool.Load(in);
  SequentialReader<Matrix> features(from, tool.shard);
  TableWriter<Matrix> writer(to);
  const TableJob job =
      tool.Start(features, from, [&](auto &key, auto output) { writer.Write(key, output); });
  ComputeTable(model, job);
  tool.Finish(job);
  writer.Close();
}

}  // namespace nnetkit
