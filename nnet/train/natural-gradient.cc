#include "nnet/train/natural-gradient.h"

#include "cudamatrix/kernels.h"

namespace nnetkit {

Preconditioner::Preconditioner(const Preconditioning &options, std::span<Gradient> gradients)
    : options_(options), weights_(gradients[options.parameter].value) {
  if (options.with_bias) bias_ = gradients[options.parameter + 1].value.View().Reshaped(1);
  if (options.shows_samples) gradients[options.parameter].observer = this;
  const int32 cols = weights_.cols + bias_.cols;
  if (options.columns.rank > 0 && cols > 1) {
    of_columns_.emplace(cols, options.with_bias && options.shows_samples, options.columns, options);
  }
  if (options.rows.rank > 0 && weights_.rows > 1)
    of_rows_.emplace(weights_.rows, false, options.rows, options);
}

void Preconditioner::Observe(CuConstView for_columns, CuConstView for_rows) {
  const auto thinned = [](CuConstView samples) {
    return EveryNthRow(samples, Stride(samples.rows));
  };
  if (of_columns_) of_columns_->Observe(thinned(for_columns));
  if (of_rows_) of_rows_->Observe(thinned(for_rows));
}

void Preconditioner::Apply(const Cluster &cluster) {
  CuMatrix joined(bias_.rows, weights_.cols + 1, Init::kUndefined);
  const CuView whole = options_.with_bias ? joined.View() : weights_;
  const CuView weights = whole.ColRange(0, weights_.cols);
  const CuView bias = whole.ColRange(weights_.cols, bias_.cols);
  if (options_.with_bias) {
    cu::Run(cu::Axpby{.in = weights_, .out = weights});
    cu::Run(cu::Axpby{.in = bias_, .out = bias});
  }

  const Cluster alone;  // Samples that come from the summed gradient are the same in all processes.
  const Cluster &sharers = options_.shows_samples ? cluster : alone;
  double scale = 1;
  if (of_columns_) {
    if (!options_.shows_samples) of_columns_->Observe(whole);
    scale *= of_columns_->Conclude(sharers);
    of_columns_->MultiplyFromRight(whole);
  }
  if (of_rows_) {
    if (!options_.shows_samples) {
      CuMatrix transposed(whole.cols, whole.rows, Init::kUndefined);
      cu::Run(cu::Transpose{whole, transposed});
      of_rows_->Observe(transposed);
    }
    scale *= of_rows_->Conclude(sharers);
    of_rows_->MultiplyFromLeft(whole);
  }
  cu::Run(cu::Axpby{.alpha = static_cast<BaseFloat>(scale), .in = weights, .out = weights_});
  if (options_.with_bias)
    cu::Run(cu::Axpby{.alpha = static_cast<BaseFloat>(scale), .in = bias, .out = bias_});
}

std::vector<FisherEstimate *> Preconditioner::Estimates() {
  std::vector<FisherEstimate *> estimates;
  if (of_columns_) estimates.push_back(&*of_columns_);
  if (of_rows_) estimates.push_back(&*of_rows_);
  return estimates;
}

}  // namespace nnetkit
