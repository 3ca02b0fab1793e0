#pragma once

// Keeps chosen components, or all statistics, from changing in training.

#include <string_view>
#include <vector>

#include "nnet/nnet.h"

namespace nnetkit {

/// Acts for as long as it lives, and leaves no mark on the network.
class Freezer {
 public:
  /// `globs` has patterns of components' names, with commas between them; each must match. With
  /// `all_stats`, every normalisation that has statistics keeps them, and uses them in training.
  Freezer(Nnet &nnet, std::string_view globs, bool all_stats);
  Freezer(const Freezer &) = delete;
  ~Freezer();

  /// `components` without the frozen ones.
  std::vector<int32> Without(std::vector<int32> components) const;

 private:
  std::vector<bool> frozen_;
  std::vector<bool *> test_modes_;  ///< The switches that the freezer has turned on.
};

}  // namespace nnetkit
