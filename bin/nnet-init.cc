// nnet-init: makes a model from an xconfig or a config.

#include "bin/tools.h"
#include "matrix/error.h"
#include "matrix/io/input.h"
#include "nnet/model/acoustic-model.h"
#include "nnet/xconfig/xconfig.h"

namespace nnetkit {

void NnetInit(CommandLine &command) {
  bool binary = true;
  int32 seed = 0;
  bool ref = false;
  bool expand = false;
  command.Describe("Makes a model from an xconfig or a config, or adds its layers to a model.",
                   "--srand=1 network.xconfig 0.raw");
  command.Flag("binary", binary, "Write the model in binary");
  command.Flag("srand", seed, "The seed of the initial parameters");
  command.Flag("ref", ref, "Random matrices in place of an xconfig's files, as in ref.config");
  command.Flag("expand", expand, "Write the xconfig's plain config, in place of a model");
  const auto [existing, config, out] =
      command.Parse(Rewritten(FileIn("[MODEL-IN]")), FileIn("CONFIG"), FileOut("MODEL-OUT"));

  Nnet nnet = existing.empty() ? Nnet() : ReadModel(existing).nnet;
  if (ref || expand) {
    Input input(config);
    if (!IsXconfig(input))
      Fail("--{} needs an xconfig, and {} is none", ref ? "ref" : "expand", config);
    const std::vector<ExpandedLine> lines = ExpandXconfig(input, nnet, ref);
    if (expand) {
      if (!existing.empty() && InputName(existing).kind == InputName::kFile)
        command.CheckPath("MODEL-IN", existing, Role::kFileIn);
      for (const ExpandedLine &line : lines) {
        if (line.matrix_file.empty()) continue;
        command.CheckPath(line.origin, line.matrix_file,
                          line.matrix.NumRows() > 0 ? Role::kFileOut : Role::kFileIn);
      }
      return WriteExpandedLines(lines, out);
    }
    ApplyExpandedLines(lines, seed, nnet);
  } else {
    ApplyConfigFile(config, seed, nnet);
  }
  WriteDerivedNnet(std::move(nnet), {&existing, 1}, out, binary);
}

}  // namespace nnetkit
