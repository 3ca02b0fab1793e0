#pragma once

// Trains a TDNN layer from many columns to few without the wide copy of its taps side by side.
// Forward, it is one product of taps. Backward, the row maps are applied to the narrow side: with
// G_t the output's derivative, scattered to the rows of the source X that tap t read,
//
//   dX += sum_t G_t W_t,   dW_t += G_t^T X.

#include "nnet/compute/plan.h"

namespace nnetkit {

class NarrowingLayer {
 public:
  /// Nothing, unless the step is such a layer, outside a loop, whose taps read one source.
  static std::optional<NarrowingLayer> Of(const Graph &graph, const Plan &plan, int32 s);

  /// The step that the taps read. `source` below is that step's whole matrix.
  int32 Source() const { return step_.parts[0].expr.read.step; }

  void Propagate(CuConstView source, CuView out) const;
  /// source_deriv = beta * source_deriv + dX. It and `gradient` may be empty.
  void Backprop(CuConstView source, CuConstView out_deriv, BaseFloat beta, CuView source_deriv,
                std::span<Gradient> gradient) const;

 private:
  NarrowingLayer(const Step &step, const Plan &plan, const PlannedStep &planned, LinearMap map)
      : step_(step), plan_(plan), planned_(planned), map_(map) {}

  CuMatrix ScatterToTaps(CuConstView out_deriv, int32 source_rows) const;

  const Step &step_;
  const Plan &plan_;
  const PlannedStep &planned_;
  LinearMap map_;
};

}  // namespace nnetkit
