// nnet-am-adjust-priors: sets a .mdl's priors.

#include "bin/tools.h"
#include "matrix/io/token-stream.h"
#include "nnet/model/acoustic-model.h"

namespace nnetkit {

void NnetAmAdjustPriors(CommandLine &command) {
  bool binary = true;
  command.Describe("Sets a .mdl's priors from a vector of counts, or of summed posteriors.",
                   "final.mdl counts.vec final.mdl");
  command.Flag("binary", binary, "Write the model in binary");
  const auto [in, counts_file, out] =
      command.Parse(Rewritten(FileIn("MODEL-IN")), FileIn("COUNTS"), FileOut("MODEL-OUT"));

  Model model = ReadAcousticModel(in);
  ReadTokenFile(counts_file, [&](auto &reader) { SetPriors(ReadField<Vector>(reader), model); });
  WriteAcousticModel(std::move(model), out, binary);
}

}  // namespace nnetkit
