// nnet-am-init: joins a network to a transition model.

#include "bin/kaldi/twins.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "nnet/model/acoustic-model.h"

namespace nnetkit {

void NnetAmInit(CommandLine &command) {
  bool binary = true;
  command.Describe("Joins a network to a transition model, which may be that of any .mdl.",
                   "0.trans_mdl 0.raw 0.mdl");
  command.Flag("binary", binary, "Write the model in binary");
  const auto [tree, transitions, in, out] =
      command.Parse(FileIn("[TREE]"), Rewritten(FileIn("TRANSITION-MODEL-IN")),
                    Rewritten(FileIn("MODEL-IN")), FileOut("MODEL-OUT"));
  if (!tree.empty()) HandOverToKaldi(command, "a tree and a topology");

  Model model = {.acoustic = ReadTransitionModelFile(transitions)};
  model.nnet = ReadModel(in).nnet;
  InContext(fmt::format("{} and {}", in, transitions), [&] { CheckOutputs(model); });
  WriteAcousticModel(std::move(model), out, binary);
}

}  // namespace nnetkit
