// nnet-am-info: describes a .mdl.

#include "bin/tools.h"
#include "matrix/error.h"
#include "nnet/model/acoustic-model.h"

namespace nnetkit {

void NnetAmInfo(CommandLine &command) {
  command.Describe("Prints a .mdl's dimensions and priors, and then what nnet-info does.",
                   "final.mdl");
  const std::string path = command.Parse(FileIn("MODEL"))[0];

  const Model model = ReadAcousticModel(path);
  Print(InContext(path, [&] { return AcousticInfo(model); }));
}

}  // namespace nnetkit
