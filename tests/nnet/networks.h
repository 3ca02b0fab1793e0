#pragma once

// Whole networks, for tests.

#include <random>
#include <string>
#include <vector>

#include "nnet/compute/runner.h"
#include "nnet/nnet.h"
#include "nnet/prepared-model.h"

namespace nnetkit::test {

/// A component and its node, of one name. `component` is what follows "type=".
std::string Layer(const std::string &name, const std::string &component, const std::string &input);

/// A config with an input of `dim` columns.
std::string Network(int32 dim, const std::string &layers, const std::string &output);
/// Of 70 columns: wide enough for Winograd.
std::string WideTdnn();
/// One column of 1, 2, 3 and so on.
Matrix Ramp(int32 rows);

PreparedModel Prepare(const std::string &config, const ComputeOptions &options = {});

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
