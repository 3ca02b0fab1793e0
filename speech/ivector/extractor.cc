// Reads an extractor's files, makes its tables, and solves for i-vectors.

#include "speech/ivector/extractor.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "matrix/io/raw-bytes.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

/// The extractor's device is the CPU, whose memory is the host's.
template <class T>
View<T, DeviceMemory> OnCpu(View<T, HostMemory> host) {
  return {host.data, host.rows, host.cols, host.stride};
}

CuView RowOnCpu(Vector &row) { return CuVectorView{row.data(), std::ssize(row)}.AsRows(); }

/// Kaldi stores a symmetric matrix as its lower triangle, by rows.
Matrix ReadSymmetric(TokenReader &reader, int32 dim) {
  const int64 count = int64{dim} * (dim + 1) / 2;
  Vector triangle;
  if (reader.Binary()) {
    const std::string type = reader.ReadToken();
    if ((type != "DP" && type != "FP") || ReadField<int32>(reader, "") != dim) {
      Fail("expected a symmetric matrix of {} rows", dim);
    }
    if (type == "FP") triangle = ReadRawArray<float>(reader.Bytes(), count);
    if (type == "DP") {
      const std::vector<double> doubles = ReadRawArray<double>(reader.Bytes(), count);
      triangle.assign(doubles.begin(), doubles.end());
    }
  } else {
    reader.Expect("[");
    while (std::ssize(triangle) < count) triangle.push_back(Parse<float>(reader.ReadToken()));
    reader.Expect("]");
  }
  Matrix matrix(dim, dim, Init::kUndefined);
  for (int32 r = 0, i = 0; r < dim; ++r) {
    for (int32 c = 0; c <= r; ++c) matrix(r, c) = matrix(c, r) = triangle[i++];
  }
  return matrix;
}

}  // namespace

void IvectorOptions::Register(FlagSet &flags) {
  flags.Flag("lda-matrix", lda_matrix, Role::kFileIn, "final.mat, which projects spliced frames");
  flags.Flag("global-cmvn-stats", global_cmvn_stats, Role::kFileIn, "global_cmvn.stats");
  flags.Flag("cmvn-config", cmvn_config, Role::kFileIn, "online_cmvn.conf");
  flags.Flag("splice-config", splice_config, Role::kFileIn, "splice.conf");
  flags.Flag("diag-ubm", diag_ubm, Role::kFileIn, "final.dubm");
  flags.Flag("ivector-extractor", ivector_extractor, Role::kFileIn, "final.ie");
  flags.Flag("ivector-period", period, 1, INT32_MAX, "Frames from one i-vector to the next");
  flags.Flag("num-gselect", num_gselect, 1, INT32_MAX, "Most Gaussians for a frame");
  flags.Flag("min-post", min_post, 0, 0.5, "Least posterior of a Gaussian");
  flags.Flag("posterior-scale", posterior_scale, FLT_MIN, FLT_MAX, "What a frame counts as");
  flags.Flag("max-count", max_count, 0, FLT_MAX,
             "Beyond this count of scaled frames, the prior grows with them; 0 for never");
  flags.Flag("max-remembered-frames", max_remembered_frames, 0, FLT_MAX,
             "Most frames that a speaker's earlier utterances count as");
  flags.Flag("online-cmvn-iextractor", normalize_statistics,
             "Normalise the features of the statistics, not only those of the posteriors");
  flags.Ignore({"use-most-recent-ivector", "greedy-ivector-extractor"});
}

void IvectorStats::Scale(double factor) {
  count *= factor;
  for (double &value : linear) value *= factor;
  for (double &value : quadratic) value *= factor;
}

IvectorExtractor::IvectorExtractor(IvectorOptions options)
    : options_(std::move(options)), device_(OpenDevice({.num_threads = 1})) {
  for (const auto &[file, flag] : {std::pair(&options_.lda_matrix, "lda-matrix"),
                                   {&options_.global_cmvn_stats, "global-cmvn-stats"},
                                   {&options_.diag_ubm, "diag-ubm"},
                                   {&options_.ivector_extractor, "ivector-extractor"}}) {
    if (file->empty()) Fail("--{} is required; ivector_extractor.conf has it", flag);
  }
  const DeviceScope scope(device_);
  if (!options_.cmvn_config.empty()) cmvn_options_.Read(options_.cmvn_config);
  global_cmvn_ = FrameSums::Read(options_.global_cmvn_stats);
  ReadProjection();
  ReadTokenFile(options_.diag_ubm, [&](TokenReader &reader) { ReadGmm(reader); });
  ReadTokenFile(options_.ivector_extractor, [&](TokenReader &reader) { ReadSubspaces(reader); });
}

IvectorExtractor::~IvectorExtractor() = default;

void IvectorExtractor::ReadProjection() {
  constexpr int32 kMostContext = 1000;
  FlagSet splice;
  splice.Flag("left-context", left_context_, 0, kMostContext, "Frames before");
  splice.Flag("right-context", right_context_, 0, kMostContext, "Frames after");
  if (!options_.splice_config.empty()) splice.SetFromFile(options_.splice_config);

  const Matrix lda = ReadMatrix(options_.lda_matrix);
  const int64 width = int64{FeatureDim()} * (left_context_ + 1 + right_context_);
  if (lda.NumRows() == 0 || (lda.NumCols() != width && lda.NumCols() != width + 1)) {
    Fail("{} has {} columns, but splicing gives {}", options_.lda_matrix, lda.NumCols(), width);
  }
  projected_dim_ = lda.NumRows();
  projection_ = {cu::PrepareWeights(OnCpu(lda.View().ColRange(0, static_cast<int32>(width)))),
                 Vector(projected_dim_)};
  for (int32 r = 0; r < projected_dim_ && lda.NumCols() > width; ++r) {
    projection_.bias[r] = lda.Row(r).back();
  }
}

/// With means m and precisions p, the log-likelihood is, up to a constant,
///   log weight + sum(log p - m m p) / 2 + (m p) . x - p . (x x) / 2.
void IvectorExtractor::ReadGmm(TokenReader &reader) {
  reader.Expect("<DiagGMM>");
  if (reader.Accept("<GCONSTS>")) ReadField<Vector>(reader, "");
  const auto weights = ReadField<Vector>(reader, "<WEIGHTS>");
  const auto scaled_means = ReadField<Matrix>(reader, "<MEANS_INVVARS>");
  const auto precisions = ReadField<Matrix>(reader, "<INV_VARS>");
  reader.Expect("</DiagGMM>");
  const auto count = static_cast<int32>(weights.size());
  for (const Matrix *matrix : {&scaled_means, &precisions}) {
    if (count == 0 || matrix->NumRows() != count || matrix->NumCols() != projected_dim_) {
      Fail("expected {} Gaussians of dimension {}, as {} gives, got {} of {}", count,
           projected_dim_, options_.lda_matrix, matrix->NumRows(), matrix->NumCols());
    }
  }
  Matrix terms(count, 2 * projected_dim_);
  for (int32 g = 0; g < count; ++g) {
    double constant = std::log(std::max(weights[g], FLT_MIN));
    for (int32 c = 0; c < projected_dim_; ++c) {
      const double scaled_mean = terms(g, c) = scaled_means(g, c), precision = precisions(g, c);
      terms(g, projected_dim_ + c) = -0.5f * precisions(g, c);
      constant += 0.5 * (std::log(precision) - scaled_mean * scaled_mean / precision);
    }
    if (!std::isfinite(constant)) Fail("the Gaussian {} is damaged", g);
    gmm_.bias.push_back(static_cast<float>(constant));
  }
  gmm_.weights = cu::PrepareWeights(OnCpu(terms.View()));
}

void IvectorExtractor::ReadSubspaces(TokenReader &reader) {
  reader.Expect("<IvectorExtractor>");
  if (ReadField<Matrix>(reader, "<w>").NumRows() > 0) {
    Fail("its Gaussians' weights depend on the i-vector, which online extraction cannot use");
  }
  ReadField<Vector>(reader, "<w_vec>");
  const auto count = ReadField<int32>(reader, "<M>");
  if (count != std::ssize(gmm_.bias)) {
    Fail("it has {} Gaussians, and {} has {}", count, options_.diag_ubm, gmm_.bias.size());
  }
  // Each M_g is read into the place of P_g M_g.
  constexpr int32 kMostDimensions = 2000;
  for (int32 g = 0; g < count; ++g) {
    const auto subspace = ReadField<Matrix>(reader, "");
    if (g == 0) linear_terms_ = Matrix(0, dim_ = subspace.NumCols());
    if (subspace.NumRows() != projected_dim_ || subspace.NumCols() != dim_ ||
        dim_ > kMostDimensions) {
      Fail("the subspace {} is {} x {}, where {} rows and at most {} columns are wanted", g,
           subspace.NumRows(), subspace.NumCols(), projected_dim_, kMostDimensions);
    }
    linear_terms_.ResizeRows((g + 1) * projected_dim_);
    CopyMatrix(subspace, linear_terms_.View().RowRange(g * projected_dim_, projected_dim_));
  }
  reader.Expect("<SigmaInv>");
  quadratic_terms_ = Matrix(count, dim_ * (dim_ + 1) / 2, Init::kUndefined);
  Matrix square(dim_, dim_, Init::kUndefined);
  for (int32 g = 0; g < count; ++g) {
    const MatrixView linear = linear_terms_.View().RowRange(g * projected_dim_, projected_dim_);
    const Matrix precision = ReadSymmetric(reader, projected_dim_), subspace(linear);
    cu::Run(cu::MatMul{
        .a = OnCpu(precision.View()), .b = OnCpu(subspace.View()), .out = OnCpu(linear)});
    cu::Run(cu::MatMul{.a = OnCpu(subspace.View()),
                       .transpose_a = true,
                       .b = OnCpu(linear),
                       .out = OnCpu(square.View())});
    float *triangle = quadratic_terms_.Row(g).data();
    for (int32 r = 0; r < dim_; ++r) triangle = std::copy_n(square.Row(r).begin(), r + 1, triangle);
  }
  prior_offset_ = ReadField<double>(reader, "<IvectorOffset>");
  reader.Expect("</IvectorExtractor>");
}

Matrix IvectorExtractor::Apply(const Affine &affine, ConstMatrixView rows) const {
  const DeviceScope scope(device_);
  Matrix out(rows.rows, static_cast<int32>(affine.bias.size()), Init::kUndefined);
  const MappedRows in = {OnCpu(rows)};
  cu::Run(cu::Product{.taps = {&in, 1},
                      .weights = affine.weights->View(),
                      .prepared = affine.weights.get(),
                      .epilogue = {.bias = {affine.bias.data(), std::ssize(affine.bias)}},
                      .out = OnCpu(out.View())});
  return out;
}

Matrix IvectorExtractor::Project(ConstMatrixView spliced) const {
  return Apply(projection_, spliced);
}

Matrix IvectorExtractor::LogLikelihoods(ConstMatrixView projected) const {
  Matrix powers(projected.rows, 2 * projected_dim_, Init::kUndefined);
  for (int32 r = 0; r < projected.rows; ++r) {
    for (int32 c = 0; c < projected_dim_; ++c) {
      const float x = powers(r, c) = projected(r, c);
      powers(r, projected_dim_ + c) = x * x;
    }
  }
  return Apply(gmm_, powers);
}

void IvectorExtractor::Accumulate(std::span<const GaussianSums> sums, IvectorStats &stats) const {
  if (sums.empty()) return;
  const DeviceScope scope(device_);
  Vector linear(dim_), quadratic(quadratic_terms_.NumCols());
  for (const auto &[gaussian, count, frames] : sums) {
    stats.count += count;
    cu::Run(cu::MatMul{
        .a = OnCpu(AsRow(frames)),
        .b = OnCpu(linear_terms_.View().RowRange(gaussian * projected_dim_, projected_dim_)),
        .beta = 1,
        .out = RowOnCpu(linear)});
    cu::Run(cu::Axpby{count, OnCpu(quadratic_terms_.View().RowRange(gaussian, 1)), 1,
                      RowOnCpu(quadratic)});
  }
  stats.linear.resize(linear.size());
  stats.quadratic.resize(quadratic.size());
  std::ranges::transform(stats.linear, linear, stats.linear.begin(), std::plus());
  std::ranges::transform(stats.quadratic, quadratic, stats.quadratic.begin(), std::plus());
}

Vector IvectorExtractor::Solve(const IvectorStats &stats) const {
  if (!(stats.count > 0)) return Vector(dim_);
  const double prior_weight =
      options_.max_count > 0 ? std::max(stats.count / options_.max_count, 1.0) : 1;
  std::vector<double> factor = stats.quadratic, v = stats.linear;
  v[0] += prior_weight * prior_offset_;

  // Cholesky's factor L takes the triangle's place, row by row, and L u = b is solved on the way.
  const auto row_of = [&](int32 r) { return factor.data() + r * (r + 1) / 2; };
  for (int32 r = 0; r < dim_; ++r) {
    double *row = row_of(r);
    for (int32 c = 0; c < r; ++c) {
      row[c] = (row[c] - std::transform_reduce(row, row + c, row_of(c), 0.0)) * row_of(c)[c];
    }
    // The diagonal holds inverses. A pivot is at least the prior's weight, but for rounding.
    const double pivot = row[r] - std::transform_reduce(row, row + r, row, 0.0);
    row[r] = 1 / std::sqrt(prior_weight + std::max(pivot, 0.0));
    v[r] = (v[r] - std::transform_reduce(row, row + r, v.data(), 0.0)) * row[r];
  }
  for (int32 r = dim_ - 1; r >= 0; --r) {
    v[r] *= row_of(r)[r];
    for (int32 c = 0; c < r; ++c) v[c] -= row_of(r)[c] * v[r];
  }
  v[0] -= prior_offset_;
  return {v.begin(), v.end()};
}

}  // namespace nnetkit
