#pragma once

// Trains a layer whose taps read one source X at several times:  Y = sum_j X_j W_j^T, where X_j is
// X through tap j's row map. With G_j the output's derivative through the inverse of that map,
//
//   dX = sum_j G_j W_j,   dW_j = dY^T X_j = G_j^T X.
//
// Y and dX are each one product of taps, which Winograd's filtering shortens. For dW, only the
// narrower of X and dY is copied for each tap.

#include "nnet/compute/plan.h"

namespace nnetkit {

class TdnnLayer {
 public:
  /// The step must be one for which the plan has `taps`.
  TdnnLayer(const Step &step, const Plan &plan, const PlannedStep &planned)
      : plan_(plan), taps_(planned.taps), map_(step.GetComponent()->AsLinearMap().value()) {}

  /// `source` is the whole matrix of the step that the taps read.
  void Propagate(CuConstView source, CuView out) const;
  /// source_deriv = beta * source_deriv + dX.
  void Backprop(CuConstView out_deriv, BaseFloat beta, CuView source_deriv) const;
  void AddGradient(CuConstView source, CuConstView out_deriv, std::span<Gradient> gradient) const;

 private:
  std::vector<MappedRows> Through(IndexList PlannedTap::*map, CuConstView matrix) const;

  const Plan &plan_;
  std::span<const PlannedTap> taps_;
  LinearMap map_;
};

}  // namespace nnetkit
