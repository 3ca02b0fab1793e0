#include "nnet/train/fisher-estimate.h"

#include <cblas.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "matrix/io/token-stream.h"

// LAPACK is part of OpenBLAS, which has no header for it. The size_t are the strings' lengths.
extern "C" void dsyevd_(const char *job, const char *half, const int *size, double *a,
                        const int *lda, double *values, double *work, const int *work_size,
                        int *integer_work, const int *integer_work_size, int *info, size_t, size_t);
extern "C" void dgeqrf_(const int *rows, const int *cols, double *a, const int *lda, double *tau,
                        double *work, const int *work_size, int *info);
extern "C" void dorgqr_(const int *rows, const int *cols, const int *count, double *a,
                        const int *lda, const double *tau, double *work, const int *work_size,
                        int *info);

namespace nnetkit {
namespace {

// Kaldi's constants, so that a model trains the same here as there.
constexpr BaseFloat kLeastEigenvalue = 1e-10f;
constexpr double kLeastShareOfLargest = 5e-4;
constexpr double kMostForgetting = 0.9;
constexpr int32 kMinibatchesAlwaysLearnt = 10;
constexpr int32 kFirstPasses = 3;

/// Row r covers the columns r, r + rank, ..., with a little more weight on the first.
Matrix FirstBasis(int32 rank, int32 dim) {
  constexpr BaseFloat kFirst = 1.1f;
  Matrix basis(rank, dim);
  for (int32 c = 0; c < dim; ++c) {
    const int32 others = (dim - 1 - c % rank) / rank;
    basis(c % rank, c) =
        (c < rank ? kFirst : 1) / std::sqrt(kFirst * kFirst + static_cast<BaseFloat>(others));
  }
  return basis;
}

/// Makes each row a unit vector that is orthogonal to those before it.
void Orthonormalize(std::vector<double> &matrix, int32 rows, int32 cols) {
  std::vector<double> tau(rows);
  std::vector<double> work(rows);
  int32 info = 0;
  dgeqrf_(&cols, &rows, matrix.data(), &cols, tau.data(), work.data(), &rows, &info);
  dorgqr_(&cols, &rows, &rows, matrix.data(), &cols, tau.data(), work.data(), &rows, &info);
}

/// Replaces a wide matrix by its right singular vectors, and returns its singular values, the
/// largest first. It goes through the small Gram matrix, which is several times faster than an SVD.
std::vector<double> Decompose(std::vector<double> &matrix, int32 rows, int32 cols) {
  std::vector<double> vectors(int64{rows} * rows);
  cblas_dsyrk(CblasRowMajor, CblasUpper, CblasNoTrans, rows, cols, -1, matrix.data(), cols, 0,
              vectors.data(), rows);  // Negated, since LAPACK sorts upwards.
  const int32 work_size = 1 + 6 * rows + 2 * rows * rows;
  const int32 integer_work_size = 3 + 5 * rows;
  std::vector<double> values(rows);
  std::vector<double> work(work_size);
  std::vector<int32> integer_work(integer_work_size);
  int32 info = 0;
  dsyevd_("V", "L", &rows, vectors.data(), &rows, values.data(), work.data(), &work_size,
          integer_work.data(), &integer_work_size, &info, 1, 1);
  if (info != 0) Fail("natural gradient's eigenvalues were not found; LAPACK's code is {}", info);
  for (double &value : values) value = std::sqrt(std::max(-value, 0.0));
  // The Gram matrix squares the condition number, and so loses the smallest directions.
  const bool is_accurate = values.back() > 1e-5 * values.front();
  for (int32 r = 0; is_accurate && r < rows; ++r) {
    cblas_dscal(rows, 1 / values[r], &vectors[int64{r} * rows], 1);
  }
  const std::vector<double> old = matrix;
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, cols, rows, 1, vectors.data(), rows,
              old.data(), cols, 0, matrix.data(), cols);
  if (!is_accurate) Orthonormalize(matrix, rows, cols);
  return values;
}

double Total(std::span<const BaseFloat> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

}  // namespace

FisherEstimate::FisherEstimate(int32 dim, bool appends_one, Preconditioning::Side side,
                               const Preconditioning &schedule)
    : dim_(dim),
      width_(appends_one ? dim - 1 : dim),
      rank_(std::min(side.rank, dim - 1)),
      alpha_(side.alpha),
      schedule_(schedule),
      basis_(FirstBasis(rank_, dim)),
      excess_(rank_, kLeastEigenvalue),
      floor_(kLeastEigenvalue),
      device_sums_(2 * rank_ + int64{width_} * (rank_ + 1)) {
  UploadBasis();
}

bool FisherEstimate::LearnsNow() const {
  return minibatches_ <= kMinibatchesAlwaysLearnt ||
         (minibatches_ - kMinibatchesAlwaysLearnt) % schedule_.update_period == 0;
}

double FisherEstimate::Trace() const { return Total(excess_) + double{floor_} * dim_; }

std::vector<double> FisherEstimate::Damping() const {
  const double smoothed_floor = floor_ + alpha_ * Trace() / dim_;
  std::vector<double> damping;
  for (const double excess : excess_) damping.push_back(excess / (excess + smoothed_floor));
  return damping;
}

void FisherEstimate::UploadBasis() {
  const std::vector<double> damping = Damping();
  Matrix damped = basis_;
  Vector last_column;
  for (int32 r = 0; r < rank_; ++r) {
    cblas_sscal(dim_, static_cast<BaseFloat>(damping[r]), damped.Row(r).data(), 1);
    if (width_ < dim_) last_column.push_back(basis_(r, width_));
  }
  device_basis_ = CuMatrix(basis_);
  damped_basis_ = CuMatrix(damped);
  last_column_ = CuVector(last_column);
  changed_ = false;
}

void FisherEstimate::Observe(CuConstView samples) {
  if (samples.rows == 0) return;
  if (minibatches_ == 0) first_samples_.emplace_back(samples);
  // Between updates of F, the samples X give only |X| / |X P|, which needs fewer rows.
  constexpr int32 kFewestToThin = 500, kStride = 5;
  if (!LearnsNow() && samples.rows >= kFewestToThin) samples = EveryNthRow(samples, kStride);
  Accumulate(samples);
}

void FisherEstimate::Accumulate(CuConstView samples) {
  const BaseFloat beta = count_ > 0 ? 1 : 0;
  count_ += samples.rows;
  CuMatrix projected(samples.rows, rank_, Init::kUndefined);
  const MappedRows tap = {samples};
  cu::Run(cu::Product{.taps = {&tap, 1},
                      .weights = device_basis_.View().ColRange(0, width_),
                      .epilogue = {.bias = last_column_},
                      .out = projected});
  const CuVectorView sums = device_sums_;
  cu::Run(cu::ChannelSums{
      {rank_}, projected, projected, {}, beta, sums.Range(rank_, rank_), sums.Range(0, rank_)});
  cu::Run(cu::ChannelSums{
      {width_}, samples, samples, {}, beta, {}, sums.Range(int64{2} * rank_, width_)});
  if (!LearnsNow()) return;
  const CuView products = {&sums[2 * rank_ + width_], rank_, width_, width_};
  cu::Run(
      cu::MatMul{.a = projected, .transpose_a = true, .b = samples, .beta = beta, .out = products});
}

int64 FisherEstimate::NumSums() const {
  return LearnsNow() ? device_sums_.Size() : 2 * rank_ + width_;
}

void FisherEstimate::FetchSums(std::span<FisherEstimate *const> estimates, const Cluster &cluster) {
  if (estimates.empty()) return;
  int64 size = 0;
  for (const FisherEstimate *estimate : estimates) size += estimate->NumSums();
  CuVector joined(size);
  std::vector<double> counts;
  for (int64 at = 0; const FisherEstimate *estimate : estimates) {
    const CuView to = joined.View().Range(at, estimate->NumSums()).AsRows();
    const CuConstView from = estimate->device_sums_.View().Range(0, to.cols).AsRows();
    estimate->count_ > 0 ? cu::Run(cu::Axpby{.in = from, .out = to}) : cu::Run(cu::Fill{0, to});
    counts.push_back(estimate->count_);
    at += to.cols;
  }
  Vector sums = joined.ToHost();
  cluster.Sum(sums);
  cluster.Sum(counts);
  auto next = sums.begin();
  for (size_t i = 0; i < estimates.size(); ++i) {
    FisherEstimate &estimate = *estimates[i];
    estimate.sums_.assign(next, next + estimate.NumSums());
    next += estimate.NumSums();
    estimate.count_ = counts[i];
    if (estimate.width_ < estimate.dim_)  // Each sample's appended 1 adds 1 to its square.
      estimate.sums_[size_t{2} * estimate.rank_] += static_cast<BaseFloat>(counts[i]);
  }
}

double FisherEstimate::Conclude(const Cluster &cluster) {
  const std::array alone = {this};
  if (sums_.empty()) FetchSums(alone, cluster);
  // The first estimate comes from a few passes of the power method over the first minibatch.
  const int32 passes = minibatches_ > 0 || count_ == 0 ? 0 : count_ > rank_ ? kFirstPasses : 1;
  for (int32 pass = 0; pass < passes; ++pass) {
    Learn();
    UploadBasis();
    count_ = 0;
    for (const CuMatrix &samples : first_samples_) Accumulate(samples);
    FetchSums(alone, cluster);
  }
  first_samples_.clear();

  // |X P|^2 = |X|^2 - the sum, over the columns h of H, of (2 e - e^2) |h|^2.
  const double before = Total(std::span(sums_).subspan(size_t{2} * rank_, width_));
  const std::vector<double> damping = Damping();
  double after = before;
  for (int32 r = 0; r < rank_; ++r) after -= (2 - damping[r]) * damping[r] * sums_[r];
  const double least = before * std::pow(1 - *std::ranges::max_element(damping), 2);
  return before == 0 ? 1 : std::sqrt(before / std::max(after, least));
}

void FisherEstimate::MultiplyFromRight(CuView matrix) const {
  CuMatrix projected(matrix.rows, rank_, Init::kUndefined);
  cu::Run(cu::MatMul{.a = matrix, .b = device_basis_, .transpose_b = true, .out = projected});
  cu::Run(cu::MatMul{.a = projected, .b = damped_basis_, .alpha = -1, .beta = 1, .out = matrix});
}

void FisherEstimate::MultiplyFromLeft(CuView matrix) const {
  CuMatrix projected(rank_, matrix.cols, Init::kUndefined);
  cu::Run(cu::MatMul{.a = device_basis_, .b = matrix, .out = projected});
  cu::Run(cu::MatMul{.a = damped_basis_,
                     .transpose_a = true,
                     .b = projected,
                     .alpha = -1,
                     .beta = 1,
                     .out = matrix});
}

// One iteration of the power method on T = eta X^T X / count + (1 - eta) F: the singular vectors of
// B T are the new basis, and its singular values are d + rho. The new F keeps the trace of T.
void FisherEstimate::Learn() {
  if (count_ == 0 || !LearnsNow() || !std::isfinite(Total(sums_))) return;
  const double eta = schedule_.counts_minibatches
                         ? std::min(1.0 / schedule_.history, kMostForgetting)
                         : std::min(-std::expm1(-count_ / schedule_.history), kMostForgetting);
  const double share = eta / count_;
  const std::span squares = std::span(sums_).subspan(size_t{2} * rank_, width_);
  const BaseFloat *products = squares.data() + width_;
  std::vector<double> rows(int64{rank_} * dim_);
  for (int64 r = 0; r < rank_; ++r) {
    const double kept = (1 - eta) * (excess_[r] + floor_);
    const BaseFloat *old = basis_.View().Row(r);
    for (int32 c = 0; c < dim_; ++c) {
      rows[r * dim_ + c] =
          share * (c < width_ ? products[r * width_ + c] : sums_[rank_ + r]) + kept * old[c];
    }
  }
  std::vector<double> values = Decompose(rows, rank_, dim_);
  std::transform(rows.begin(), rows.end(), basis_.View().data,
                 [](double x) { return static_cast<BaseFloat>(x); });

  for (double &value : values) value = std::max(value, (1 - eta) * floor_);
  const double trace = share * Total(squares) + (1 - eta) * Trace();
  const double rest = (trace - std::accumulate(values.begin(), values.end(), 0.0)) / (dim_ - rank_);
  const double least = std::max<double>(kLeastEigenvalue, kLeastShareOfLargest * values[0]);
  for (int32 r = 0; r < rank_; ++r)
    excess_[r] = static_cast<BaseFloat>(std::max(values[r] - rest, least));
  floor_ = static_cast<BaseFloat>(std::max(rest, least));
  changed_ = true;
}

void FisherEstimate::Advance() {
  if (changed_) UploadBasis();
  if (count_ > 0) ++minibatches_;
  sums_.clear();
  count_ = 0;
}

void FisherEstimate::Write(TokenWriter &writer) const {
  writer.WriteToken("<Fisher>");
  writer.Write(minibatches_);
  writer.Write(floor_);
  writer.Write(ConstVectorView(excess_));
  writer.Write(basis_.View());
}

void FisherEstimate::Read(TokenReader &reader) {
  reader.Expect("<Fisher>");
  reader.Read(minibatches_);
  reader.Read(floor_);
  reader.Read(excess_);
  reader.Read(basis_);
  if (std::ssize(excess_) != rank_ || basis_.NumRows() != rank_ || basis_.NumCols() != dim_ ||
      minibatches_ < 0 || !(floor_ > 0)) {
    Fail("its state of natural gradient is damaged, or has the wrong shape");
  }
  UploadBasis();
}

}  // namespace nnetkit
