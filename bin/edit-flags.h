#pragma once

// The flags with which nnet-copy and nnet-am-copy change a network.

#include <string>

#include "bin/command-line.h"
#include "nnet/nnet.h"

namespace nnetkit {

class EditFlags {
 public:
  /// Kaldi's two tools differ in when they apply --scale.
  enum Order { kScaleThenEdit, kEditThenScale };

  void Register(CommandLine &command);
  void Apply(Order order, Nnet &nnet) const;
  /// Without --batchnorm-test-mode, leaves each BatchNorm's test mode as it is.
  void KeepTestModeUnlessGiven(const CommandLine &command) {
    keeps_test_mode_ = !command.Given("batchnorm-test-mode");
  }

 private:
  std::string config_;
  BaseFloat learning_rate_ = -1;
  BaseFloat scale_ = 1;
  std::string edits_file_;
  std::string edits_;
  bool batch_norm_test_mode_ = false;
  bool prepare_for_test_ = false;
  bool keeps_test_mode_ = false;
};

}  // namespace nnetkit
