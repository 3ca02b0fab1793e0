#pragma once

// Kaldi's online natural gradient, for one matrix of parameters.

#include <memory>
#include <optional>

#include "nnet/train/fisher-estimate.h"

namespace nnetkit {

/// Turns the gradient G of one matrix of parameters into P_rows G P_columns, at its samples' size.
class Preconditioner final : public SampleObserver {
 public:
  /// `gradients` are the component's. The preconditioner becomes the observer of their samples.
  Preconditioner(const Preconditioning &options, std::span<Gradient> gradients);
  Preconditioner(const Preconditioner &) = delete;

  void Observe(CuConstView for_columns, CuConstView for_rows) override;

  /// Call once the gradient is summed over the cluster, and then Advance each of the Estimates.
  void Apply(const Cluster &cluster);

  std::vector<FisherEstimate *> Estimates();
  /// Whether the estimates have seen all their samples before Apply.
  bool ObservesEarly() const { return options_.shows_samples; }

 private:
  Preconditioning options_;
  CuView weights_;
  CuView bias_;  ///< As a column; or empty.
  std::optional<FisherEstimate> of_columns_;
  std::optional<FisherEstimate> of_rows_;
};

}  // namespace nnetkit
