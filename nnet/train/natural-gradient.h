#pragma once

#include <memory>
#include <optional>

#include "nnet/train/fisher-estimate.h"

namespace nnetkit {

/// Turns the gradient G of one matrix of parameters into P_rows G P_columns, at its samples' size.
class Preconditioner final : public SampleObserver {
 public:
  /// `gradients` are those of the component. It takes the samples from them, while it lives.
  Preconditioner(const Preconditioning &options, std::span<Gradient> gradients);
  Preconditioner(const Preconditioner &) = delete;

  void Observe(CuConstView for_columns, CuConstView for_rows) override;

  /// Once the gradient is whole, and summed over the cluster. Its estimates must then Advance.
  void Apply(const Cluster &cluster);

  std::vector<FisherEstimate *> Estimates();
  /// Whether they have seen all their samples before Apply.
  bool ObservesEarly() const { return options_.shows_samples; }

 private:
  Preconditioning options_;
  CuView weights_;
  CuView bias_;  ///< As a column; or empty.
  std::optional<FisherEstimate> of_columns_;
  std::optional<FisherEstimate> of_rows_;
};

}  // namespace nnetkit
