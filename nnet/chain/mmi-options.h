#pragma once

// The settings of lattice-free MMI.

#include <string>

#include "matrix/view.h"

namespace nnetkit {

/// The name of the output that learns the numerator's posteriors beside `node`.
inline std::string XentNode(const std::string &node) { return node + "-xent"; }

/// Each has the meaning of Kaldi's flag of the same name.
struct MmiOptions {
  BaseFloat leaky_hmm_coefficient = 1e-5f;
  BaseFloat xent_regularize = 0;
  BaseFloat l2_regularize = 0;
  BaseFloat out_of_range_regularize = 0.01f;
};

}  // namespace nnetkit
