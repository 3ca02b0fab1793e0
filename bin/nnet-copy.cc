#include "bin/edit-flags.h"
#include "bin/tools.h"
#include "nnet/model-weights.h"
#include "nnet/model/model-file.h"

namespace nnetkit {

void NnetCopy(CommandLine &command) {
  bool binary = true;
  std::string store;
  EditFlags edits;
  command.Describe("Copies a model, as a raw network, with any changes that the flags ask for.",
                   "--binary=false --edits='remove-orphans' final.mdl final.txt");
  command.Flag("binary", binary, "Write the model in binary");
  command.Flag("store", store, Role::kText,
               "Write the weights as int8, float16 or float32; a .mdl then stays one");
  edits.Register(command);
  const auto [in, out] = command.Parse(Rewritten(FileIn("MODEL-IN")), FileOut("MODEL-OUT"));

  Model model = ReadModel(in);
  edits.Apply(EditFlags::kScaleThenEdit, model.nnet);
  if (store.empty()) return WriteNnet(model.nnet, out, binary);
  SetStorage(store, model.nnet);
  WriteModel(model, out, binary);
}

}  // namespace nnetkit
