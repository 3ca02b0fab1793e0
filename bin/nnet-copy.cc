#include "bin/edit-flags.h"
#include "bin/tools.h"
#include "nnet/model-file.h"

namespace nnetkit {

void NnetCopy(CommandLine &command) {
  bool binary = true;
  EditFlags edits;
  command.Describe("Copies a model, as a raw network, with any changes that the flags ask for.",
                   "--binary=false --edits='remove-orphans' final.mdl final.txt");
  command.Flag("binary", binary, "Write the model in binary");
  edits.Register(command);
  const auto [in, out] = command.Parse("MODEL-IN", "MODEL-OUT");

  Nnet nnet = ReadModel(in).nnet;
  edits.Apply(EditFlags::kScaleThenEdit, nnet);
  WriteNnet(nnet, out, binary);
}

}  // namespace nnetkit
