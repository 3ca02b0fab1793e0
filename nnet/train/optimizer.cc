#include "nnet/train/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"
#include "nnet/train/orthonormal.h"

namespace nnetkit {
namespace {

constexpr double kAdamBeta2 = 0.999;
constexpr double kAdamEpsilon = 1e-8;
/// As in Kaldi: the constraint converges fast, and costs two products.
constexpr int64 kOrthonormalPeriod = 4;

/// The rows of some matrices that a gradient touches, as compact matrices. For a dense gradient
/// they are the matrices themselves.
class TouchedRows {
 public:
  explicit TouchedRows(Gradient &gradient) : sparse_(gradient.sparse) {
    std::vector<int32> rows = std::exchange(gradient.rows, {});
    std::sort(rows.begin(), rows.end());
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    if (sparse_) rows_ = CuArray<int32>(rows);
  }

  CuView Of(CuView whole) {
    if (!sparse_) return whole;
    CuMatrix part(static_cast<int32>(rows_.Size()), whole.cols, Init::kUndefined);
    cu::Run(cu::CopyRows{.in = {whole, rows_}, .out = part});
    return copies_.emplace_back(whole, std::move(part)).second;
  }

  void WriteBack() const {
    if (rows_.Size() == 0) return;
    std::vector<int32> counting(rows_.Size() + 1);
    std::iota(counting.begin(), counting.end(), 0);
    const CuArray<int32> starts(counting);
    const cu::SparseLines identity = {starts, starts.View().Range(0, rows_.Size())};
    for (const auto &[whole, part] : copies_) {
      cu::Run(cu::MixRows{.in = part, .lines = identity, .targets = rows_, .out = whole});
    }
  }

 private:
  bool sparse_;
  CuArray<int32> rows_;
  std::vector<std::pair<CuView, CuMatrix>> copies_;
};

/// A tensor between the two halves of a step.
struct Pending {
  TouchedRows rows;
  CuView value;
  CuView direction;
};

}  // namespace

Optimizer::Optimizer(Nnet &nnet, const Graph &graph, OptimizerOptions options)
    : options_(options), gradients_(nnet.NumComponents()) {
  for (const Step &step : graph.steps) {
    const int32 c = step.ComponentIndex();
    if (c < 0 || !gradients_[c].empty()) continue;
    const UpdateOptions *update = nnet.GetComponent(c).GetUpdateOptions();
    const std::vector<CuView> parameters = nnet.GetComponent(c).Parameters();
    if (update == nullptr || update->learning_rate_factor == 0 || parameters.empty()) continue;
    gradients_[c].resize(parameters.size());
    Trained &trained = trained_.emplace_back(Trained{nnet.ComponentName(c), *update});
    for (size_t p = 0; p < parameters.size(); ++p) {
      const CuMatrix &zeros = gradients_[c][p].value =
          CuMatrix(parameters[p].rows, parameters[p].cols);
      const size_t averages = options.method == OptimizerOptions::Method::kAdam ? 2 : 1;
      trained.tensors.push_back({parameters[p], &gradients_[c][p], std::vector(averages, zeros)});
    }
  }
  if (trained_.empty()) Fail("the output depends on no trainable parameter");
}

void Optimizer::SumGradientsOver(const Cluster &cluster) {
  if (cluster.Size() == 1) return;
  // One message: each gradient, then whether it is sparse, then a mark for each row that it uses.
  const auto for_each_gradient = [&](const auto &visit) {
    int64 at = 0;
    for (Trained &trained : trained_) {
      for (Tensor &tensor : trained.tensors) {
        visit(*tensor.gradient, tensor.value.rows, tensor.value.cols, at, at + tensor.value.Size());
        at += tensor.value.Size() + 1 + tensor.value.rows;
      }
    }
    return at;
  };
  Vector message(for_each_gradient([](auto &&...) {}));
  for_each_gradient([&](Gradient &gradient, int32 rows, int32 cols, int64 values, int64 marks) {
    Download(gradient.value, {&message[values], rows, cols, cols});
    message[marks] = gradient.sparse ? 1 : 0;
    for (const int32 row : gradient.rows) message[marks + 1 + row] = 1;
  });
  cluster.Sum(message);
  for_each_gradient([&](Gradient &gradient, int32 rows, int32 cols, int64 values, int64 marks) {
    Upload({&message[values], rows, cols, cols}, gradient.value);
    gradient.sparse = message[marks] > 0;
    for (int32 row = 0; row < rows; ++row) {
      if (message[marks + 1 + row] > 0) gradient.rows.push_back(row);
    }
  });
}

void Optimizer::Update(int64 step, BaseFloat learning_rate, BaseFloat gradient_scale) {
  const bool adam = options_.method == OptimizerOptions::Method::kAdam;
  const double mean_bias = 1 - std::pow(options_.momentum, step + 1);
  const double root_square_bias = std::sqrt(1 - std::pow(kAdamBeta2, step + 1));

  // First each gradient becomes a direction. Their norms reach the host in one copy.
  std::vector<Pending> pending;
  CuMatrix squares(static_cast<int32>(trained_.size()), 1);
  for (int32 t = 0; t < squares.NumRows(); ++t) {
    for (Tensor &tensor : trained_[t].tensors) {
      TouchedRows rows(*tensor.gradient);
      const CuView direction = rows.Of(tensor.gradient->value);
      const CuView mean = rows.Of(tensor.averages[0]);
      if (adam) {
        cu::Run(cu::AdamDirection{gradient_scale, options_.momentum, kAdamBeta2,
                                  static_cast<BaseFloat>(kAdamEpsilon * root_square_bias), mean,
                                  rows.Of(tensor.averages[1]), direction});
      } else {
        cu::Run(cu::Axpby{gradient_scale, direction, options_.momentum, mean});
        cu::Run(cu::Axpby{.in = mean, .out = direction});
      }
      AddSumOfSquares(direction, RowOf(squares.View(), t));
      const CuView value = rows.Of(tensor.value);
      pending.push_back({std::move(rows), value, direction});
    }
  }
  const Matrix norms = ToHost(squares);
  for (int32 t = 0; t < norms.NumRows(); ++t) {
    if (!std::isfinite(norms(t, 0)))
      Fail("the gradient of {} is not finite", Quoted(trained_[t].name));
  }

  auto next = pending.begin();
  for (int32 t = 0; t < norms.NumRows(); ++t) {
    const UpdateOptions &update = trained_[t].options;
    const BaseFloat rate = learning_rate * update.learning_rate_factor;
    double size = adam ? rate * root_square_bias / mean_bias : rate;
    if (update.max_change > 0)
      size = std::min<double>(size, update.max_change / std::sqrt(norms(t, 0)));
    const BaseFloat decay = std::max(1 - 2 * rate * update.l2_regularize, 0.0f);
    for (const auto end = next + std::ssize(trained_[t].tensors); next != end; ++next) {
      cu::Run(cu::Axpby{static_cast<BaseFloat>(size), next->direction, decay, next->value});
      cu::Run(cu::Fill{0, next->direction});
      next->rows.WriteBack();
    }
    if (update.orthonormal_constraint != 0 && step % kOrthonormalPeriod == 0) {
      MoveTowardsOrthonormal(update.orthonormal_constraint, trained_[t].tensors[0].value);
    }
  }
}

void Optimizer::Write(TokenWriter &writer) const {
  for (const Trained &trained : trained_) {
    writer.WriteToken("<Component>");
    writer.WriteToken(trained.name);
    for (const Tensor &tensor : trained.tensors) {
      for (const CuMatrix &average : tensor.averages) writer.Write(HostMirror(average).View());
    }
  }
}

void Optimizer::Read(TokenReader &reader, bool has_names) {
  std::map<std::string, Trained *> unread;
  for (Trained &trained : trained_) unread[trained.name] = &trained;
  for (const Trained &next : trained_) {
    if (has_names) reader.Expect("<Component>");
    const std::string name = has_names ? reader.ReadToken() : next.name;
    if (!unread.contains(name)) Fail("it has an unexpected state, for {}", Quoted(name));
    Trained &trained = *unread.extract(name).mapped();
    for (Tensor &tensor : trained.tensors) {
      for (CuMatrix &average : tensor.averages) {
        Matrix stored;
        reader.Read(stored);
        if (stored.View().Empty() && tensor.value.Empty()) continue;
        if (stored.NumRows() != average.NumRows() || stored.NumCols() != average.NumCols()) {
          Fail("the optimiser's state of {} has the wrong shape", Quoted(trained.name));
        }
        Upload(stored, average);
      }
    }
  }
}

}  // namespace nnetkit
