#include "bin/tools.h"
#include "nnet/edits.h"
#include "nnet/model-file.h"

namespace nnetkit {

void NnetInit(CommandLine &command) {
  bool binary = true;
  int32 seed = 0;
  command.Describe("Makes a model from a config, or adds a config's layers to a model.",
                   "--srand=1 nnet.config 0.raw");
  command.Flag("binary", binary, "Write the model in binary");
  command.Flag("srand", seed, "The seed of the initial parameters");
  const auto [existing, config, out] = command.Parse("[MODEL-IN]", "CONFIG", "MODEL-OUT");

  Nnet nnet = existing.empty() ? Nnet() : ReadModel(existing).nnet;
  ApplyConfigFile(config, seed, nnet);
  WriteNnet(nnet, out, binary);
}

}  // namespace nnetkit
