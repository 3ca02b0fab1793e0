#include "bin/tools.h"

namespace nnetkit {

// nnet-compute already runs its chunks in minibatches, whose sizes it chooses.
void NnetComputeBatch(CommandLine &command) {
  command.Ignore({"edge-minibatch-size", "ensure-exact-final-context", "minibatch-size",
                  "partial-minibatch-factor"});
  NnetCompute(command);
}

}  // namespace nnetkit
