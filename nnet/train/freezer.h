#pragma once

#include <string_view>
#include <vector>

#include "nnet/nnet.h"

namespace nnetkit {

/// Holds some components still while it lives, and leaves no mark on the network.
class Freezer {
 public:
  /// `globs` has patterns of components' names, with commas between them; each must match. With
  /// `all_stats`, every normalisation that has statistics keeps them, and uses them in training.
  Freezer(Nnet &nnet, std::string_view globs, bool all_stats);
  Freezer(const Freezer &) = delete;
  ~Freezer();

  /// Those of `components` that may change.
  std::vector<int32> Without(std::vector<int32> components) const;

 private:
  std::vector<bool> frozen_;
  std::vector<bool *> test_modes_;  ///< Those that it has turned on.
};

}  // namespace nnetkit
