#pragma once

// Whole networks, for tests.

#include <random>
#include <string>
#include <vector>

#include "nnet/compute/runner.h"
#include "nnet/nnet.h"

namespace nnetkit::test {

/// A component and its node, of one name. `component` is what follows "type=".
std::string Layer(const std::string &name, const std::string &component, const std::string &input);

/// Its BatchNorms have random statistics, so that none of them is nearly the identity.
Nnet NnetFromConfig(const std::string &config, uint64 seed = 0);

Matrix Gaussian(int32 rows, int32 cols, RandomEngine &random);

/// The largest difference, relative to 1 or to the value's size; infinite for other shapes or NaN.
double Distance(ConstMatrixView a, ConstMatrixView b);

struct Results {
  Matrix output;
  Matrix features_deriv;
  std::vector<Matrix> gradients;  ///< Of all parameters, in the network's order.
};

/// Runs one minibatch forward, and backward if `out_deriv` is given.
Results RunPieces(Nnet &nnet, const Graph &graph, std::span<const Piece> pieces,
                  const Matrix *out_deriv = nullptr, bool training = false);

}  // namespace nnetkit::test
