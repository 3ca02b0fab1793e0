#pragma once

// One forward and backward pass over a table, for comparing derivatives with another engine's.

#include <vector>

#include "matrix/io/table.h"
#include "nnet/nnet.h"

namespace nnetkit {

using MatrixTable = std::vector<TableEntry<Matrix>>;

struct Derivatives {
  MatrixTable outputs;
  MatrixTable of_features;
  /// For each updatable component: its weights row by row, and then its bias.
  std::vector<TableEntry<Vector>> of_parameters;
};

/// The derivatives of sum(output * out_deriv), with all entries as one minibatch. In `training`,
/// `nnet` takes in the batch's statistics. Throws SequenceError with an entry's place.
Derivatives Backprop(Nnet &nnet, const MatrixTable &features, const MatrixTable &out_derivs,
                     bool training);

}  // namespace nnetkit
