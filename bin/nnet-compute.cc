#include "bin/frame-table.h"
#include "bin/tools.h"

namespace nnetkit {

void NnetCompute(CommandLine &command) {
  FrameTable table;
  command.Describe("Runs a model on features, and writes its output for each frame.",
                   "--frame-subsampling-factor=3 final.mdl scp:feats.scp ark:out.ark");
  table.Register(command);
  table.RegisterPostProcessing(command);
  const auto [model, from, to] =
      command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"), TableOut("MATRIX-WSPECIFIER"));

  table.Open(command, model, from);
  table.ComputeInto(to);
}

}  // namespace nnetkit
