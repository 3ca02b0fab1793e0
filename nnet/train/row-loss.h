#pragma once

// Kaldi's objectives, which take a target p for each row y of the output. The loss is -sum(p * y)
// if linear, which after a LogSoftmax is the cross-entropy, and sum((p - y)^2) / 2 if quadratic.

#include "matrix/io/table.h"
#include "nnet/train/loss.h"

namespace nnetkit {

/// Weighted classes, or else `dense` values.
struct RowTarget : Target {
  Posterior classes;
  Matrix dense;
};

/// A row weighs the sum of its classes' weights, or 1 if its target is dense. It is correct if its
/// largest output is at its largest target.
Loss::Result ComputeRowLoss(Objective objective, const Loss::Request &request);

/// For labels, and the targets of frames.
std::unique_ptr<Loss> OpenRowLoss(const std::string &rspecifier, const LossOptions &options,
                                  const Model &model);

/// Throws if a value is not finite, or so large that sums of squares would overflow. `what` names
/// the values in the message.
void CheckValues(const Matrix &matrix, std::string_view what);

}  // namespace nnetkit
