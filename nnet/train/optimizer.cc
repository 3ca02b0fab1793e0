#include "nnet/train/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/options/flag-set.h"
#include "matrix/text.h"
#include "matrix/threads.h"
#include "nnet/train/orthonormal.h"

namespace nnetkit {
namespace {

using Method = OptimizerOptions::Method;

constexpr double kAdamBeta2 = 0.999;
constexpr double kAdamEpsilon = 1e-8;
/// Updates between applications of the orthonormal constraint. As in Kaldi: it converges fast, and
/// costs two products.
constexpr int32 kOrthonormalPeriod = 4;
/// Self-repair acts once in so many updates, and so many times as hard.
constexpr int32 kSelfRepairPeriod = 4;

/// The root mean square, with a floor that lets weights which start at zero learn.
BaseFloat TypicalSize(CuConstView weights) {
  constexpr double kLeast = 0.01;
  const Matrix host = ToHost(weights);
  const std::span values(host.View().data, host.View().Size());
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  const auto count = static_cast<double>(std::max<size_t>(values.size(), 1));
  return static_cast<BaseFloat>(std::max(std::sqrt(squares / count), kLeast));
}

}  // namespace

void OptimizerOptions::Register(FlagSet &flags) {
  flags.Flag("momentum", momentum, 0, 0.9999f, "The momentum, or Adam's beta1");
  flags.Flag("max-param-change", max_param_change, 0, 1e20f,
             "Bounds the 2-norm of an update, after each component's max-change; 0 for no bound");
  flags.Flag("backstitch-training-scale", backstitch_scale, 0, 1e6f,
             "Move back by this share before each update; 0 for never");
  flags.Flag("backstitch-training-interval", backstitch_interval, 1, INT32_MAX,
             "Use backstitch only at every n-th update");
}

std::vector<int32> ComponentsOf(const Graph &graph) {
  std::vector<int32> components;
  std::set<int32> seen = {-1};
  for (const Step &step : graph.steps) {
    if (seen.insert(step.ComponentIndex()).second) components.push_back(step.ComponentIndex());
  }
  return components;
}

Optimizer::Optimizer(Nnet &nnet, const std::vector<int32> &components, OptimizerOptions options)
    : options_(options),
      gradients_(nnet.NumComponents()),
      failed_(std::vector<cu::FailedSteps>(1)) {
  if (options.backstitch_scale > 0 && (options.momentum > 0 || options.method == Method::kAdam)) {
    Fail("backstitch needs --momentum=0, and an optimiser other than Adam");
  }
  for (const int32 c : components) {
    AddTrained(nnet, c);
    if (options.method != Method::kNatural || !options.self_repair) continue;
    for (Component *leaf : Leaves(nnet.GetComponent(c))) repaired_.push_back(leaf);
  }
}

void Optimizer::AddTrained(Nnet &nnet, int32 index) {
  Component &component = nnet.GetComponent(index);
  const UpdateOptions *own = component.GetUpdateOptions();
  const std::vector<CuView> parameters = component.Parameters();
  if (own == nullptr || parameters.empty()) return;
  if ((options_.stored_rates ? own->learning_rate : own->learning_rate_factor) == 0) return;
  const bool natural = options_.method == Method::kNatural;
  const size_t averages = options_.method == Method::kAdam    ? 2
                          : natural && options_.momentum == 0 ? 0
                                                              : 1;
  Trained &trained = trained_.emplace_back(Trained{nnet.ComponentName(index), *own});
  if (options_.relative_rates) trained.options.learning_rate_factor *= TypicalSize(parameters[0]);
  gradients_[index].resize(parameters.size());
  std::span<Gradient> gradients = gradients_[index];
  for (size_t p = 0; p < parameters.size(); ++p) {
    const CuMatrix &zeros = gradients[p].value = CuMatrix(parameters[p].rows, parameters[p].cols);
    trained.tensors.push_back({parameters[p], &gradients[p], std::vector(averages, zeros)});
  }
  if (!natural) return;
  for (Component *leaf : Leaves(component)) {
    for (const Preconditioning &options : leaf->NaturalGradients()) {
      preconditioners_.push_back(std::make_unique<Preconditioner>(options, gradients));
      std::ranges::copy(preconditioners_.back()->Estimates(),
                        std::back_inserter(trained.estimates));
    }
    gradients = gradients.subspan(leaf->Parameters().size());
  }
}

bool Optimizer::Update(int32 update, BaseFloat rate, const Pass &pass, const Cluster &cluster) {
  const auto move = [&](BaseFloat scale, bool again) {
    const bool repairs = update % kSelfRepairPeriod == 0 && scale > 0;
    for (Component *leaf : repaired_) {
      if (repairs) leaf->BeginSelfRepair(kSelfRepairPeriod);
    }
    const std::optional<Totals> totals = pass(gradients_, again);
    for (Component *leaf : repaired_) {
      if (repairs) leaf->EndSelfRepair(cluster.PeersIfAny());
    }
    if (!totals) return false;
    SumGradientsOver(cluster);
    Precondition(cluster, scale > 0);
    ApplyGradients(update, rate, *totals, scale);
    return true;
  };
  const BaseFloat back = update % options_.backstitch_interval == 0 ? options_.backstitch_scale : 0;
  if ((back > 0 && !move(-back, false)) || !move(1 + back, back > 0)) return false;
  for (Trained &trained : trained_) {
    if (trained.options.orthonormal_constraint == 0 || update % kOrthonormalPeriod != 0) continue;
    MoveTowardsOrthonormal(trained.options.orthonormal_constraint, trained.tensors[0].value);
  }
  return true;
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

void Optimizer::Precondition(const Cluster &cluster, bool learn) {
  std::vector<FisherEstimate *> ready;
  for (const auto &preconditioner : preconditioners_) {
    if (preconditioner->ObservesEarly())
      std::ranges::copy(preconditioner->Estimates(), std::back_inserter(ready));
  }
  FisherEstimate::FetchSums(ready, cluster);
  for (const auto &preconditioner : preconditioners_) preconditioner->Apply(cluster);
  std::vector<FisherEstimate *> estimates;
  for (const Trained &trained : trained_)
    std::ranges::copy(trained.estimates, std::back_inserter(estimates));
  if (learn) ParallelFor(std::ssize(estimates), [&](int64 i) { estimates[i]->Learn(); });
  for (FisherEstimate *estimate : estimates) estimate->Advance();
}

void Optimizer::LayOutRuns() {
  std::vector<cu::ParameterRun> runs;
  std::vector<cu::ParameterGroup> groups;
  const auto add_rows = [&](Tensor &tensor, int32 first, int32 count) {
    const int64 size = int64{count} * tensor.value.cols;
    for (int64 at = 0; at < size; at += cu::ParameterRun::kMaxSize) {
      const auto average = [&](size_t i) {
        return i < tensor.averages.size() ? tensor.averages[i].View().Row(first) + at : nullptr;
      };
      runs.push_back({tensor.value.Row(first) + at, tensor.gradient->value.View().Row(first) + at,
                      average(0), average(1),
                      static_cast<int32>(std::min<int64>(size - at, cu::ParameterRun::kMaxSize)),
                      static_cast<int32>(groups.size())});
    }
  };
  for (auto &[name, own, tensors, estimates] : trained_) {
    const auto first_run = static_cast<int32>(runs.size());
    for (Tensor &tensor : tensors) {
      if (tensor.gradient->sparse) {
        const std::vector<int32> rows = std::exchange(tensor.gradient->rows, {});
        for (const int32 row : std::set(rows.begin(), rows.end())) add_rows(tensor, row, 1);
      } else {
        const int32 together = tensor.value.IsContiguous() ? tensor.value.rows : 1;
        for (int32 row = 0; row < tensor.value.rows; row += together)
          add_rows(tensor, row, together);
      }
    }
    groups.push_back({{first_run, static_cast<int32>(runs.size())},
                      options_.stored_rates ? own.learning_rate : own.learning_rate_factor,
                      own.l2_regularize,
                      own.max_change});
  }
  runs_ = CuArray<cu::ParameterRun>(runs);
  groups_ = CuArray<cu::ParameterGroup>(groups);
}

void Optimizer::ApplyGradients(int32 update, BaseFloat rate, Totals totals, BaseFloat scale) {
  if (trained_.empty()) return;
  const bool has_sparse =
      std::ranges::any_of(gradients_, [](const std::vector<Gradient> &gradients) {
        return std::ranges::any_of(gradients, &Gradient::sparse);
      });
  if (groups_.Size() == 0 || has_sparse) LayOutRuns();

  const bool natural = options_.method == Method::kNatural;
  const double mean_bias = 1 - std::pow(options_.momentum, update + 1.0);
  const double root_square_bias = std::sqrt(1 - std::pow(kAdamBeta2, update + 1.0));
  // Kaldi's l2 grows with the minibatch, as its gradient does. A backstitch has it once, going
  // forward.
  const double l2_scale =
      options_.l2_factor * static_cast<double>(natural ? totals.sequences : 1) / scale;
  CuVector squares(runs_.Size());
  CuVector factors(groups_.Size());
  cu::Run(cu::ProposeChanges{
      .rule = options_.method,
      .runs = runs_,
      .groups = groups_,
      .rate = rate,
      .gradient_scale = static_cast<BaseFloat>(natural             ? 1
                                               : totals.weight > 0 ? 1 / totals.weight
                                                                   : 0),
      .l2_scale = static_cast<BaseFloat>(std::max(l2_scale, 0.0)),
      .momentum = options_.momentum,
      .beta2 = kAdamBeta2,
      .epsilon = static_cast<BaseFloat>(kAdamEpsilon * root_square_bias),
      .unbias = static_cast<BaseFloat>(root_square_bias / mean_bias),
      .squares = squares});
  cu::Run(cu::BoundChanges{groups_, squares, options_.max_param_change, update, factors, failed_});
  cu::Run(cu::ApplyChanges{runs_, factors, scale});
}

void Optimizer::CheckUpdates() const {
  const cu::FailedSteps failed = failed_.ToHost()[0];
  if (failed.count == 0) return;
  Fail("update {} of the run: the change of {} is not finite; try a lower --learning-rate",
       failed.first_step + 1, Quoted(trained_[failed.first_group].name));
}

void Optimizer::Write(TokenWriter &writer) const {
  for (const Trained &trained : trained_) {
    writer.WriteToken("<Component>");
    writer.WriteToken(trained.name);
    for (const Tensor &tensor : trained.tensors) {
      for (const CuMatrix &average : tensor.averages) writer.Write(HostMirror(average).View());
    }
    for (const FisherEstimate *estimate : trained.estimates) estimate->Write(writer);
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
    for (FisherEstimate *estimate : trained.estimates) estimate->Read(reader);
  }
}

}  // namespace nnetkit
