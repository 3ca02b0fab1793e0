#include "bin/tools.h"
#include "matrix/error.h"
#include "matrix/io/input.h"
#include "nnet/edits.h"
#include "nnet/model-file.h"

namespace nnetkit {
namespace {

void SetTestMode(bool of_batch_norm, bool of_all, Nnet &nnet) {
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    for (Component *component : Leaves(nnet.GetComponent(c))) {
      bool *test_mode = component->TestMode();
      if (test_mode != nullptr && (of_all || (component->Properties() & kIsBatchNorm) != 0))
        *test_mode = of_all || of_batch_norm;
    }
  }
}

}  // namespace

void NnetCopy(CommandLine &command) {
  bool binary = true;
  std::string config;
  BaseFloat learning_rate = -1;
  BaseFloat scale = 1;
  std::string edits_file;
  std::string edits;
  bool batch_norm_test_mode = false;
  bool prepare_for_test = false;
  command.Describe("Copies a model, as a raw network, with any changes that the flags ask for.",
                   "--binary=false --edits='remove-orphans' final.mdl final.txt");
  command.Flag("binary", binary, "Write the model in binary");
  command.Flag("nnet-config", config, Role::kFileIn,
               "First: a config that adds or replaces nodes and components");
  command.Flag("learning-rate", learning_rate, "Second: if 0 or more, set all learning rates");
  command.Flag("scale", scale, "Third: multiply the parameters by this");
  command.Flag("edits-config", edits_file, Role::kFileIn,
               "Fourth: a file of edits, one on each line");
  command.Flag("edits", edits, Role::kText, "Fifth: edits, with semicolons between them");
  command.Flag("batchnorm-test-mode", batch_norm_test_mode,
               "Last: the test mode of every BatchNorm");
  command.Flag("prepare-for-test", prepare_for_test, "Last: put every component in test mode");
  const auto [in, out] = command.Parse("MODEL-IN", "MODEL-OUT");

  Nnet nnet = ReadModel(in).nnet;
  if (!config.empty()) ApplyConfigFile(config, 0, nnet);
  if (learning_rate >= 0) SetLearningRate(learning_rate, nnet);
  if (scale != 1) ScaleNnet(scale, nnet);
  if (!edits_file.empty()) {
    std::string lines;
    ForEachLine(Input(edits_file), [&](std::string_view edit) { (lines += edit) += '\n'; });
    InContext(edits_file, [&] { ApplyEdit(lines, nnet); });
  }
  ApplyEdit(edits, nnet);
  SetTestMode(batch_norm_test_mode, prepare_for_test, nnet);
  WriteNnet(nnet, out, binary);
}

}  // namespace nnetkit
