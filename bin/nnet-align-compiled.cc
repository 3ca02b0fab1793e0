// nnet-align-compiled: aligns speech to graphs, with Kaldi's search.

#include "bin/kaldi/mapped-decoder.h"
#include "bin/kaldi/twins.h"
#include "bin/tools.h"

namespace nnetkit {

void NnetAlignCompiled(CommandLine &command) {
  std::string per_frame;
  command.Describe(
      "Aligns speech to graphs: computes a .mdl's outputs for Kaldi's aligner, which must be on "
      "PATH.",
      "final.mdl ark:graphs scp:feats.scp ark:ali");
  MappedDecoder decoder(command, "align-compiled-mapped");
  decoder.PassValues({"beam", "retry-beam", "self-loop-scale", "transition-scale"});
  decoder.PassSwitches({"careful"}, false);
  command.Flag("write-per-frame-acoustic-loglikes", per_frame, Role::kTableOut,
               "Left to Kaldi's own tool");
  const std::vector<std::string> arguments =
      command.ParseList({FileIn("MODEL"), TableIn("GRAPHS-RSPECIFIER"), TableIn("FEATS-RSPECIFIER"),
                         TableOut("ALIGNMENTS-WSPECIFIER"), TableOut("[SCORES-WSPECIFIER]")});
  if (!per_frame.empty()) HandOverToKaldi(command, "--write-per-frame-acoustic-loglikes");
  decoder.Run(arguments);
}

}  // namespace nnetkit
