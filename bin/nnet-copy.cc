// nnet-copy: converts or edits a model.

#include "bin/edit-flags.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "nnet/model-weights.h"
#include "nnet/model/acoustic-model.h"

namespace nnetkit {

void NnetCopy(CommandLine &command) {
  bool binary = true;
  std::string store, float_layers;
  EditFlags edits;
  command.Describe("Copies a model, as a raw network, with any changes that the flags ask for.",
                   "--binary=false --edits='remove-orphans' final.mdl final.txt");
  command.Flag("binary", binary, "Write the model in binary");
  command.Flag("store", store, Role::kText,
               "Write the weights as int8, float16 or float32; a .mdl then stays one");
  command.Flag(
      "float-layers", float_layers, Role::kText,
      "With --store: components that stay in float32, as names or patterns with commas between");
  edits.Register(command);
  const auto [in, out] = command.Parse(Rewritten(FileIn("MODEL-IN")), FileOut("MODEL-OUT"));

  if (store.empty() && !float_layers.empty()) Fail("--float-layers needs --store");
  Model model = ReadModel(in);
  edits.Apply(EditFlags::kScaleThenEdit, model.nnet);
  if (store.empty()) return WriteDerivedNnet(std::move(model.nnet), {&in, 1}, out, binary);
  SetStorage(store, float_layers, model.nnet);
  WriteModel(model, out, binary);
}

}  // namespace nnetkit
