// nnet-am-copy: converts or edits a .mdl.

#include "bin/edit-flags.h"
#include "bin/kaldi/twins.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "nnet/model/acoustic-model.h"

namespace nnetkit {

void NnetAmCopy(CommandLine &command) {
  bool binary = true;
  bool raw = false;
  bool to_block = false;
  std::string new_nnet;
  EditFlags edits;
  command.Describe("Copies a .mdl with its transition model and priors, and edits its network.",
                   "--set-raw-nnet=tuned.raw final.mdl tuned.mdl");
  command.Flag("binary", binary, "Write the model in binary");
  command.Flag("raw", raw, "Write the network alone");
  command.Flag("set-raw-nnet", new_nnet, Role::kFileIn,
               "Before any edit, replace the network by this one");
  command.Flag("convert-repeated-to-block", to_block, "Left to Kaldi's own tool");
  edits.Register(command);
  const auto [in, out] = command.Parse(Rewritten(FileIn("MODEL-IN")), FileOut("MODEL-OUT"));
  if (to_block) HandOverToKaldi(command, "--convert-repeated-to-block");

  if (raw && IdentifyFile(in) && IdentifyFile(in) == IdentifyFile(out))
    Fail("will not replace {} by its network alone: its transition model would be lost", in);

  Model model = ReadAcousticModel(in);
  const int32 old_outputs = InContext(in, [&] { return NumPdfs(model.nnet); });
  edits.KeepTestModeUnlessGiven(command);
  if (!new_nnet.empty()) model.nnet = ReadModel(new_nnet).nnet;
  edits.Apply(EditFlags::kEditThenScale, model.nnet);
  if (raw) return WriteNnet(model.nnet, out, binary);
  if (NumPdfs(model.nnet) != old_outputs) InContext(in, [&] { CheckOutputs(model); });
  WriteAcousticModel(std::move(model), out, binary);
}

}  // namespace nnetkit
