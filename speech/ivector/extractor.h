#pragma once

// The fixed parts of an online i-vector extractor: a projection of spliced frames, a diagonal GMM
// that assigns frames to Gaussians, and each Gaussian's subspace.
//
// Gaussian g has the mean M_g v and the precision P_g. Frames x_t with posteriors y_tg give the
// i-vector v that solves  (I + sum y_tg M_g' P_g M_g) v = prior + sum y_tg M_g' P_g x_t.

#include <memory>

#include "cudamatrix/active-device.h"
#include "matrix/options/flag-set.h"
#include "speech/ivector/online-cmvn.h"

namespace nnetkit {

class TokenReader;
namespace cu {
class PreparedWeights;
}

/// The flags of Kaldi's ivector-extract-online2.
struct IvectorOptions {
  void Register(FlagSet &flags);

  std::string lda_matrix;
  std::string global_cmvn_stats;
  std::string cmvn_config;
  std::string splice_config;
  std::string diag_ubm;
  std::string ivector_extractor;
  int32 period = 10;
  int32 num_gselect = 5;
  float min_post = 0.025f;
  float posterior_scale = 0.1f;
  float max_count = 0;
  float max_remembered_frames = 1000;
  bool normalize_statistics = false;
};

/// The two sums in the equation above, and that of the posteriors.
struct IvectorStats {
  void Scale(double factor);

  double count = 0;
  std::vector<double> linear;
  std::vector<double> quadratic;  ///< The lower triangle, by rows.
};

/// Computes in float32 on the CPU, whatever the network does. Threads may share it.
class IvectorExtractor {
 public:
  /// One Gaussian's part of some frames: the sum of y_tg, and of y_tg x_t.
  struct GaussianSums {
    int32 gaussian = 0;
    float count = 0;
    Vector frames;
  };

  /// Reads the files that `options` names.
  explicit IvectorExtractor(IvectorOptions options);
  ~IvectorExtractor();

  const IvectorOptions &Options() const { return options_; }
  const OnlineCmvnOptions &CmvnOptions() const { return cmvn_options_; }
  const FrameSums &GlobalCmvn() const { return global_cmvn_; }
  int32 FeatureDim() const { return global_cmvn_.Dim(); }
  int32 Dim() const { return dim_; }
  int32 LeftContext() const { return left_context_; }
  int32 RightContext() const { return right_context_; }

  /// From rows of spliced frames.
  Matrix Project(ConstMatrixView spliced) const;
  /// For each projected frame, the log-likelihood of each Gaussian, with its weight.
  Matrix LogLikelihoods(ConstMatrixView projected) const;
  void Accumulate(std::span<const GaussianSums> sums, IvectorStats &stats) const;
  /// The i-vector, less its prior mean.
  Vector Solve(const IvectorStats &stats) const;

 private:
  /// y = weights x + bias.
  struct Affine {
    std::unique_ptr<cu::PreparedWeights> weights;
    Vector bias;
  };

  void ReadProjection();
  void ReadGmm(TokenReader &reader);
  void ReadSubspaces(TokenReader &reader);
  Matrix Apply(const Affine &affine, ConstMatrixView rows) const;

  IvectorOptions options_;
  Device device_;
  OnlineCmvnOptions cmvn_options_;
  FrameSums global_cmvn_;
  int32 left_context_ = 4;
  int32 right_context_ = 4;
  int32 projected_dim_ = 0;
  int32 dim_ = 0;
  Affine projection_;
  Affine gmm_;               ///< Of a frame and its squares.
  Matrix linear_terms_;      ///< P_g M_g, one under the other.
  Matrix quadratic_terms_;   ///< A row for each Gaussian: the lower triangle of M_g' P_g M_g.
  double prior_offset_ = 0;  ///< The prior mean's first element. The others are 0.
};

}  // namespace nnetkit
