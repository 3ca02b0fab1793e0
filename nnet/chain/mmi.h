#pragma once

// The objective of lattice-free MMI (Povey and others, 2016): the log of the sum over the paths
// that a transcript allows, minus that over all paths.

#include <span>

#include "nnet/chain/denominator.h"
#include "nnet/chain/mmi-options.h"
#include "nnet/chain/numerator.h"

namespace nnetkit {

struct MmiMinibatch {
  CuConstView output;
  /// The log-probabilities of a second output, which learns the numerator's posteriors; or empty.
  CuConstView xent_output;
  std::span<const IndexRange> sequences;
  /// Each numerator includes the denominator's weights, and may span several sequences.
  std::span<const SequenceGraph> numerators;
  BaseFloat weight = 1;
  /// The rows' weights scale the derivatives, and not the objective. Empty for ones.
  ConstVectorView row_weights;
};

/// Sums over the rows, times the minibatch's weight.
struct MmiResult {
  double objective = 0;
  double l2_term = 0;
  double xent_objective = 0;  ///< Without xent_regularize.
  /// Of objective + l2_term + xent_regularize * xent_objective, less the penalty on outputs beyond
  /// the denominator's limit. The numerator's posteriors count as constants in the last term.
  CuMatrix deriv;
  CuMatrix xent_deriv;

  bool IsFinite() const { return std::isfinite(objective + l2_term + xent_objective); }
};

MmiResult ComputeMmi(const MmiOptions &options, const Denominator &denominator,
                     const MmiMinibatch &minibatch, bool want_derivs);

}  // namespace nnetkit
