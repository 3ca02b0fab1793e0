#include "nnet/model/low-rank.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "nnet/config-line.h"
#include "nnet/fields.h"

// LAPACK is part of OpenBLAS, which has no header for it. Fortran takes the length of the first
// argument, a string, as the last.
extern "C" void sgesdd_(const char *job, const int *rows, const int *cols, float *a, const int *lda,
                        float *s, float *u, const int *ldu, float *vt, const int *ldvt, float *work,
                        const int *work_size, int *integer_work, int *info, size_t job_length);

namespace nnetkit {
namespace {

/// weights = U S V^T, with the largest singular values first.
class Svd {
 public:
  explicit Svd(CuConstView weights)
      : size_(std::min(weights.rows, weights.cols)),
        u_(weights.rows, size_),
        s_(size_),
        vt_(size_, weights.cols) {
    Matrix a = ToHost(weights);
    if (!std::all_of(a.View().data, a.View().data + weights.Size(),
                     [](BaseFloat w) { return std::isfinite(w); }))
      Fail("its weights are not all finite");
    // LAPACK goes by columns, so it sees the transpose, V S U^T.
    std::vector<int32> integer_work(size_t{8} * size_);
    const auto decompose = [&](BaseFloat *work, int32 work_size) {
      int32 info = 0;
      sgesdd_("S", &weights.cols, &weights.rows, a.View().data, &weights.cols, s_.data(),
              vt_.View().data, &weights.cols, u_.View().data, &size_, work, &work_size,
              integer_work.data(), &info, 1);
      if (info != 0) Fail("the SVD of its weights failed, with LAPACK's code {}", info);
    };
    BaseFloat wanted = 0;
    decompose(&wanted, -1);
    // The size comes as a float, which may have been rounded down.
    const double work_size = std::nextafter(wanted, INFINITY);
    if (work_size > INT32_MAX) Fail("it is too large for LAPACK");
    Vector work(static_cast<size_t>(work_size));
    decompose(work.data(), static_cast<int32>(work.size()));
  }

  int32 RankForEnergy(double share) const {
    std::vector<double> energies(size_);
    std::transform_inclusive_scan(s_.begin(), s_.end(), energies.begin(), std::plus(),
                                  [](double s) { return s * s; });
    const auto last = std::lower_bound(energies.begin(), energies.end(), share * energies.back());
    return static_cast<int32>(last - energies.begin()) + 1;
  }

  /// sqrt(S) V^T
  Matrix InputFactor(int32 rank) const {
    Matrix factor(vt_.View().RowRange(0, rank));
    for (int32 k = 0; k < rank; ++k) {
      for (BaseFloat &value : factor.Row(k)) value *= std::sqrt(s_[k]);
    }
    return factor;
  }

  /// U sqrt(S)
  Matrix OutputFactor(int32 rank) const {
    Matrix factor(u_.View().ColRange(0, rank));
    for (int32 r = 0; r < factor.NumRows(); ++r) {
      for (int32 k = 0; k < rank; ++k) factor(r, k) *= std::sqrt(s_[k]);
    }
    return factor;
  }

 private:
  int32 size_;
  Matrix u_;
  Vector s_;
  Matrix vt_;
};

bool IsWiderThan(int32 rank, const Component &affine) {
  return std::min(affine.InputDim(), affine.OutputDim()) > rank;
}

/// A factor is trained as `whole` was, but without an orthonormal constraint.
std::unique_ptr<Component> NewFactor(std::string_view config, const Matrix &weights,
                                     Component &whole) {
  ConfigLine line(
      fmt::format("{} input-dim={} output-dim={}", config, weights.NumCols(), weights.NumRows()));
  RandomEngine random;
  std::unique_ptr<Component> factor = NewComponent(line, random);
  Upload(weights, factor->Parameters()[0]);
  *factor->GetUpdateOptions() = *whole.GetUpdateOptions();
  factor->GetUpdateOptions()->orthonormal_constraint = 0;
  return factor;
}

std::vector<Node> SplitNodes(const Nnet &nnet, const std::map<std::string, Factors> &factors) {
  std::vector<Node> nodes;
  for (const Node &node : nnet.Nodes()) {
    nodes.push_back(node);
    if (!factors.contains(node.component)) continue;
    nodes.back().name += "_a";
    nodes.back().component += "_a";
    nodes.push_back({.kind = Node::Kind::kComponent,
                     .name = node.name + "_b",
                     .component = node.component + "_b",
                     .input = {Term{.node = node.name + "_a"}},
                     .origin = node.origin});
  }
  for (const Node &node : nnet.Nodes()) {
    if (!factors.contains(node.component)) continue;
    for (Node &reader : nodes) RenameNode(reader.input, node.name, node.name + "_b");
  }
  return nodes;
}

}  // namespace

SvdOptions::SvdOptions(ConfigLine &line) {
  const auto take = [&]<class T>(std::string_view name, T &value, Bounds bounds) {
    value = line.Get<T>(name).value_or(value);
    CheckBounds(name, value, bounds);
  };
  take("bottleneck-dim", bottleneck_dim, {});
  take("energy-threshold", energy_threshold, kProportion);
  take("shrinkage-threshold", shrinkage_threshold, kPositive);
  if (bottleneck_dim <= 0 && energy_threshold == 0)
    Fail("it needs a positive bottleneck-dim or energy-threshold");
}

std::optional<Factors> Factorize(Component &affine, const SvdOptions &options) {
  if (!IsWiderThan(options.bottleneck_dim, affine)) return std::nullopt;
  const std::vector<CuView> parameters = affine.Parameters();
  const CuView weights = parameters[0];
  const Svd svd(weights);
  const int32 rank = options.energy_threshold > 0 ? svd.RankForEnergy(options.energy_threshold)
                                                  : options.bottleneck_dim;
  const double shrinkage = rank * (1.0 / weights.rows + 1.0 / weights.cols);
  if (static_cast<BaseFloat>(shrinkage) > options.shrinkage_threshold) return std::nullopt;
  // Kaldi's ranks of natural gradient, so that the factors train the same here as there.
  Factors factors = {
      NewFactor("type=LinearComponent rank-in=40 rank-out=80", svd.InputFactor(rank), affine),
      NewFactor("type=NaturalGradientAffineComponent rank-in=20 rank-out=80",
                svd.OutputFactor(rank), affine)};
  cu::Run(cu::Axpby{.in = parameters[1], .out = factors.second->Parameters()[1]});
  return factors;
}

Nnet WithFactors(const Nnet &nnet, std::map<std::string, Factors> factors) {
  std::vector<Node> nodes = SplitNodes(nnet, factors);
  std::vector<Nnet::NamedComponent> components;
  std::vector<Nnet::NamedComponent> added;
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    const std::string &name = nnet.ComponentName(c);
    if (const auto split = factors.find(name); split != factors.end()) {
      added.push_back({name + "_a", std::move(split->second.first)});
      added.push_back({name + "_b", std::move(split->second.second)});
    } else {
      components.push_back({name, nnet.GetComponent(c).Copy()});
    }
  }
  std::move(added.begin(), added.end(), std::back_inserter(components));
  return {std::move(nodes), std::move(components)};
}

bool ReduceRank(int32 rank, Component &affine) {
  if (!IsWiderThan(rank, affine)) return false;
  const CuView weights = affine.Parameters()[0];
  const Svd svd(weights);
  cu::Run(cu::MatMul{.a = CuMatrix(svd.OutputFactor(rank).View()),
                     .b = CuMatrix(svd.InputFactor(rank).View()),
                     .out = weights});
  return true;
}

}  // namespace nnetkit
