// nnet-latgen-faster: decodes to lattices, with Kaldi's search.

#include "bin/kaldi/mapped-decoder.h"
#include "bin/tools.h"

namespace nnetkit {

void NnetLatgenFaster(CommandLine &command) {
  const bool parallel = command.Tool().ends_with("-parallel");
  command.Describe(
      "Decodes to lattices: computes a .mdl's outputs for Kaldi's decoder, which must be on PATH.",
      "--frame-subsampling-factor=3 --acoustic-scale=1 final.mdl HCLG.fst scp:feats.scp ark:lats");
  MappedDecoder decoder(command,
                        parallel ? "latgen-faster-mapped-parallel" : "latgen-faster-mapped");
  decoder.PassValues({"beam", "beam-delta", "delta", "hash-ratio", "lattice-beam", "max-active",
                      "max-mem", "memory-pool-links-block-size", "memory-pool-tokens-block-size",
                      "min-active", "prune-interval"});
  decoder.PassValues({"word-symbol-table"}, Role::kFileIn);
  decoder.PassSwitches({"allow-partial", "minimize"}, false);
  decoder.PassSwitches({"determinize-lattice", "phone-determinize", "word-determinize"}, true);
  if (parallel) decoder.PassValues({"num-threads-total"});
  decoder.Run(
      command.ParseList({FileIn("MODEL"), FileOrTableIn("GRAPH"), TableIn("FEATS-RSPECIFIER"),
                         TableOut("LATTICE-WSPECIFIER"), TableOut("[WORDS-WSPECIFIER]"),
                         TableOut("[ALIGNMENTS-WSPECIFIER]")}),
      parallel);
}

}  // namespace nnetkit
