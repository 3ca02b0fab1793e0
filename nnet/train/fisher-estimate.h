#pragma once

// One factor of online natural gradient (Povey, Zhang and Khudanpur, 2014, appendix C): a running
// estimate of the uncentred covariance of some samples, which are a layer's inputs or the
// derivatives of its outputs. For a basis B of a few orthonormal rows,
//
//   F = B^T diag(d) B + rho I.
//
// Smoothed by alpha times its mean eigenvalue, its inverse is, up to a factor,
//
//   P = I - B^T diag(e) B,   e = d / (d + rho + alpha * trace(F) / dim).
//
// The paper multiplies each sample by P. Since a gradient is linear in its samples, we multiply the
// gradient, which has far fewer rows, and take only sums from the samples.

#include <vector>

#include "cudamatrix/cu-matrix.h"
#include "nnet/component.h"
#include "nnet/train/cluster.h"

namespace nnetkit {

/// Rows 0, n, 2 n and so on, as a view.
inline CuConstView EveryNthRow(CuConstView matrix, int32 n) {
  return {matrix.data, DivideUp(matrix.rows, n), matrix.cols, matrix.stride * n};
}

class FisherEstimate {
 public:
  /// With `appends_one`, a sample is a row of dim - 1 values and then 1, which a bias multiplies.
  /// `dim` is at least 2.
  FisherEstimate(int32 dim, bool appends_one, Preconditioning::Side side,
                 const Preconditioning &schedule);

  /// Takes in some of the minibatch's samples.
  void Observe(CuConstView samples);
  /// Copies many estimates' sums to the host and adds them over the cluster, in one transfer.
  /// Otherwise Conclude does that for each.
  static void FetchSums(std::span<FisherEstimate *const> estimates, const Cluster &cluster);
  /// Ends the minibatch. Returns the factor that gives its samples, times P, their old 2-norm.
  double Conclude(const Cluster &cluster);

  void MultiplyFromRight(CuView matrix) const;
  void MultiplyFromLeft(CuView matrix) const;

  /// Moves F towards the minibatch, once in each update period. It touches only the host's
  /// memory, so that many estimates can learn at once.
  void Learn();
  /// After Conclude, and perhaps Learn: gets ready for the next minibatch.
  void Advance();

  void Write(TokenWriter &writer) const;
  void Read(TokenReader &reader);

 private:
  bool LearnsNow() const;
  double Trace() const;
  /// The vector e.
  std::vector<double> Damping() const;
  void UploadBasis();
  void Accumulate(CuConstView samples);
  /// How many of `device_sums_` this minibatch needs.
  int64 NumSums() const;

  int32 dim_;
  int32 width_;  ///< Of the rows that Observe takes.
  int32 rank_;
  double alpha_;
  Preconditioning schedule_;

  int32 minibatches_ = 0;
  Matrix basis_;
  Vector excess_;         ///< d
  BaseFloat floor_;       ///< rho
  bool changed_ = false;  ///< Since the last upload.

  CuMatrix device_basis_;
  CuMatrix damped_basis_;  ///< diag(e) B
  CuVector last_column_;   ///< Of B, with `appends_one`.

  /// With H = X B^T for the samples X, in turn: the sums of H^2 and of H down each column; the sums
  /// of X^2; and H^T X. They are undefined while the count is 0.
  CuVector device_sums_;
  Vector sums_;  ///< Empty until they are fetched.
  double count_ = 0;
  std::vector<CuMatrix> first_samples_;  ///< The first minibatch is needed several times.
};

}  // namespace nnetkit
