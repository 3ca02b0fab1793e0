#pragma once

// Kaldi's self-repair. A unit whose slope is nearly always 0 has stopped learning, and a ReLU whose
// slope is nearly always 1 is wasted. A small term in its derivative moves its input back.

#include <cmath>
#include <memory>

#include "cudamatrix/kernels/elementwise.h"
#include "nnet/component-args.h"

namespace nnetkit {

/// Watches the units of one nonlinearity, for the length of one minibatch.
class UnitWatch {
 public:
  struct Rule {
    cu::Activation function = cu::Activation::kRelu;
    BaseFloat scale = 0;
    /// The bounds of a healthy unit's mean slope.
    BaseFloat lower = 0;
    BaseFloat upper = INFINITY;
    /// Units this far apart are judged together, as the filters of a convolution are; 0 for none.
    int32 block_dim = 0;
  };

  /// `mean_slopes` is over `count` earlier frames. If there were none, nothing is repaired.
  UnitWatch(const Rule &rule, ConstVectorView mean_slopes, double count);

  /// Takes in some outputs, and nudges the derivative of their inputs.
  void Observe(CuConstView out_value, CuView in_deriv);

  /// Pools what all peers observed into means over `count` earlier frames, and returns their new
  /// count. The count is capped, so that old minibatches lose their weight.
  double PoolInto(const Peers *peers, double count, VectorView mean_values,
                  VectorView mean_slopes) const;

  int32 NumRepaired() const { return repaired_; }

 private:
  cu::Activation function_;
  int32 dim_;
  int32 repaired_ = 0;
  CuVector nudge_slopes_;  ///< The nudge is slope * y + offset, for the output y.
  CuVector nudge_offsets_;
  CuVector ones_;
  CuMatrix sums_;  ///< Of the values, and of the slopes.
  double frames_ = 0;
};

}  // namespace nnetkit
