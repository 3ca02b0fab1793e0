#include "bin/edit-flags.h"

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "nnet/model/edits.h"
#include "nnet/xconfig/xconfig.h"

namespace nnetkit {

void EditFlags::Register(CommandLine &command) {
  command.Flag("nnet-config", config_, Role::kFileIn,
               "First: a config or xconfig that adds or replaces layers");
  command.Flag("learning-rate", learning_rate_, "Second: if 0 or more, set all learning rates");
  command.Flag("scale", scale_, "Multiply the parameters by this");
  command.Flag("edits-config", edits_file_, Role::kFileIn,
               "Third: a file of edits, one on each line");
  command.Flag("edits", edits_, Role::kText, "Fourth: edits, with semicolons between them");
  command.Flag("batchnorm-test-mode", batch_norm_test_mode_,
               "Last: the test mode of every BatchNorm");
  command.Flag("prepare-for-test", prepare_for_test_, "Last: put every component in test mode");
}

void EditFlags::Apply(Order order, Nnet &nnet) const {
  if (!config_.empty()) ApplyConfigFile(config_, 0, nnet);
  if (learning_rate_ >= 0)
    ApplyEdit(fmt::format("set-learning-rate learning-rate={}", learning_rate_), nnet);
  if (scale_ != 1 && order == kScaleThenEdit) ScaleNnet(scale_, nnet);
  if (!edits_file_.empty()) {
    std::string lines;
    ForEachLine(Input(edits_file_), [&](std::string_view edit) { (lines += edit) += '\n'; });
    InContext(edits_file_, [&] { ApplyEdit(lines, nnet); });
  }
  ApplyEdit(edits_, nnet);
  if (scale_ != 1 && order == kEditThenScale) ScaleNnet(scale_, nnet);
  if (!keeps_test_mode_) SetBatchNormTestMode(batch_norm_test_mode_, nnet);
  if (prepare_for_test_) PrepareForTest(nnet);
}

}  // namespace nnetkit
