// nnet-xvector-compute: one vector for each utterance.

#include "bin/compute-table.h"
#include "bin/tools.h"

namespace nnetkit {

void NnetXvectorCompute(CommandLine &command) {
  command.Describe("Runs a model that pools over time, and writes one vector for each utterance.",
                   "--output-node=tdnn6.affine final.raw scp:feats.scp ark:xvectors.ark");
  TableTool tool(command);
  RegisterXvectorFlags(command, tool.xvector);
  const auto [in, from, to] =
      command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"), TableOut("VECTOR-WSPECIFIER"));

  const PreparedModel model = tool.Load(in);
  SequentialReader<Matrix> features(from, tool.shard);
  TableWriter<Vector> writer(to);
  const TableJob job = tool.Start(features, from, [&](auto &key, ConstMatrixView row) {
    writer.Write(key, {row.data, static_cast<size_t>(row.cols)});
  });
  EmbedTable(model, tool.xvector, job);
  tool.Finish(job);
  writer.Close();
}

}  // namespace nnetkit
