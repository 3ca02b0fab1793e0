#include "nnet/inference/engine.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "matrix/fork-lock.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "nnet/compute/batcher.h"
#include "nnet/compute/optimize.h"
#include "nnet/compute/prepare.h"
#include "nnet/inference/gpu-sample.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

/// A loop's products have only one row for each sequence, so a recurrent model takes larger
/// batches.
constexpr int32 kLoopBatchFactor = 8;

/// The most bytes that a frame of input takes at once, if each step were needed at every frame.
int64 BytesPerFrame(const Graph &graph) {
  std::vector<int32> last_reader(graph.NumSteps(), graph.NumSteps());
  for (const Group &group : graph.groups) {
    for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
      ForEachRead(graph.steps[s],
                  [&](const Read &read) { last_reader[read.step] = group.steps.end - 1; });
    }
  }
  std::vector<int64> freed_after(graph.NumSteps() + 1);
  int64 held = 0;
  int64 most = 1;
  for (int32 s = 0; s < graph.NumSteps(); held -= freed_after[s++]) {
    // The output is wanted in any case, and a window's rows are few.
    if (graph.IsOutput(s) || graph.steps[s].GetWindow()) continue;
    held += graph.steps[s].dim;
    freed_after[last_reader[s]] += graph.steps[s].dim;
    most = std::max(most, held);
  }
  return most * int64{sizeof(BaseFloat)};
}

void CheckOptions(const ComputeOptions &options) {
  const auto check = [](std::string_view flag, int32 value, int32 least, int32 most) {
    if (value < least || value > most)
      Fail("--{} must be from {} to {}, got {}", flag, least, most, value);
  };
  check("frame-subsampling-factor", options.frame_subsampling_factor, 1, kMaxModulus);
  check("frames-per-chunk", options.frames_per_chunk, 0, INT32_MAX);
  check("extra-left-context", options.extra_left_context, 0, kMaxTimeOffset);
  check("extra-right-context", options.extra_right_context, 0, kMaxTimeOffset);
  check("extra-left-context-initial", options.extra_left_context_initial, -1, kMaxTimeOffset);
  check("extra-right-context-final", options.extra_right_context_final, -1, kMaxTimeOffset);
  check("online-ivector-period", options.online_ivector_period, 0, kMaxTimeOffset);
}

Vector LogPriors(const Model &model, int32 output_dim) {
  if (!model.acoustic) Fail("--use-priors needs a .mdl, and this is a raw network");
  Vector priors = model.acoustic->priors;
  if (priors.empty()) Warn("--use-priors has no effect: the model has no priors");
  if (!priors.empty() && std::ssize(priors) != output_dim) {
    Fail("the model has {} priors, but its output has dimension {}", priors.size(), output_dim);
  }
  for (BaseFloat &prior : priors) prior = std::log(prior);
  return priors;
}

}  // namespace

void WarnOfMissingStats(const Nnet &nnet, const Graph &graph) {
  std::set<int32> lacking;
  for (const Step &step : graph.steps) {
    if (step.GetComponent() != nullptr && step.GetComponent()->LacksStats())
      lacking.insert(step.ComponentIndex());
  }
  if (lacking.empty()) return;
  Warn(
      "component {}{} no statistics, so mean 0 and variance 1 are used; nnet-update-stats computes "
      "them",
      Quoted(nnet.ComponentName(*lacking.begin())),
      lacking.size() == 1 ? " has" : fmt::format(" and {} more have", lacking.size() - 1));
}

Engine::Engine(Model model, ComputeOptions options)
    : device_(ActiveDevice()),
      model_(std::move(model)),
      options_(std::move(options)),
      graph_(BuildGraph(model_.nnet, {{options_.output_node}})),
      input_dim_(model_.nnet.OutputDim(model_.nnet.GetNode("input"))) {
  CheckOptions(options_);
  WarnOfMissingStats(model_.nnet, graph_);
  CheckGpuOnSample(model_.nnet, {{options_.output_node}}, /*training=*/false);
  if (options_.optimize) OptimizeForInference(graph_, &model_.nnet);
  PrepareCalls(graph_, model_.nnet);
  const int32 dim = graph_.Output().dim;
  if (options_.use_priors) log_priors_ = CuVector(LogPriors(model_, dim));
  if (options_.acoustic_scale != 1)
    acoustic_scales_ = CuVector(Vector(dim, options_.acoustic_scale));

  const BatchLimits limits = GetBatchLimits();
  const int64 wanted = int64{limits.frames} * (graph_.HasLoops() ? kLoopBatchFactor : 1);
  const int64 fitting = limits.bytes * options_.frame_subsampling_factor / BytesPerFrame(graph_);
  batch_frames_ = static_cast<int32>(std::clamp<int64>(fitting, 1, wanted));
  most_frames_ = std::clamp<int64>(fitting, 1, 3 * wanted);
  Synchronize();
}

int32 Engine::IvectorDim() const {
  const Step *ivector = graph_.Find<op::Ivector>();
  return ivector == nullptr ? 0 : ivector->dim;
}

auto Engine::WithRunner(const auto &work) const {
  std::unique_ptr<Runner> runner;
  if (const auto lock = LockAgainstFork(); !idle_runners_.empty()) {
    runner = std::move(idle_runners_.back());
    idle_runners_.pop_back();
  }
  if (runner == nullptr) runner = std::make_unique<Runner>(graph_);
  auto result = work(*runner);
  const auto lock = LockAgainstFork();
  idle_runners_.push_back(std::move(runner));
  return result;
}

HostRows Engine::Run(std::span<const Piece> pieces, std::span<const int32> owners) const {
  const DeviceScope scope(device_);
  for (int64 limit = most_frames_;; limit /= 2) {
    try {
      HostRows rows =
          WithRunner([&](Runner &runner) { return RunInBatches(runner, pieces, owners, limit); });
      if (limit < most_frames_) most_frames_ = limit;
      return rows;
    } catch (const OutOfMemory &) {
      if (pieces.size() <= 1 || limit <= pieces[0].window.Size()) throw;
    }
  }
}

HostRows Engine::RunInBatches(Runner &runner, std::span<const Piece> pieces,
                              std::span<const int32> owners, int64 batch_frames) const {
  int64 frames = 0;
  int64 rows = 0;
  for (const Piece &piece : pieces) {
    frames += piece.window.Size();
    rows += piece.outputs.count;
  }
  if (frames <= batch_frames || pieces.size() == 1)
    return HostRows(RunBatch(runner, pieces, owners));

  if (rows > INT32_MAX) Fail("the output would have {} rows, which is too many", rows);
  Matrix output(static_cast<int32>(rows), graph_.Output().dim, Init::kUndefined);
  const int64 even_share = frames / DivideUp(frames, batch_frames);
  int32 row = 0;
  for (const IndexRange cut :
       CutBatches(pieces, even_share, [](const Piece &piece) { return piece.window.Size(); })) {
    const Value batch =
        RunBatch(runner, pieces.subspan(cut.begin, cut.Size()), owners.subspan(cut.begin));
    Download(batch.view, output.View().RowRange(row, batch.view.rows));
    row += batch.view.rows;
  }
  return HostRows(std::move(output));
}

Value Engine::RunBatch(Runner &runner, std::span<const Piece> pieces,
                       std::span<const int32> owners) const {
  try {
    return PostProcess(std::move(runner.Forward(pieces)[0]));
  } catch (const SequenceError &error) {
    throw SequenceError(owners[error.Sequence()], error.what());
  }
}

const StreamMoves &Engine::Moves() const {
  if (const auto lock = LockAgainstFork(); moves_) return *moves_;
  const DeviceScope scope(device_);
  auto made = std::make_unique<const StreamMoves>(graph_, options_.frame_subsampling_factor);
  const auto lock = LockAgainstFork();
  if (!moves_) moves_ = std::move(made);
  return *moves_;
}

Value Engine::Continue(std::span<const Piece> pieces, const Runner::Demands &demands,
                       Carry &carry) const {
  const auto run = [&](Runner &runner) {
    const int64 before = runner.NumPlansMade();
    Value output = std::move(runner.Continue(Minibatch(graph_, pieces), demands, carry)[0]);
    plans_made_ += runner.NumPlansMade() - before;
    return PostProcess(std::move(output));
  };
  return WithRunner(run);
}

Value Engine::PostProcess(Value output) const {
  const bool shifts_or_scales = log_priors_.Size() > 0 || acoustic_scales_.Size() > 0;
  if (!shifts_or_scales && !options_.apply_exp) return output;
  Value result = output.IsSoleOwner() ? output : Value(output.view.rows, output.view.cols);
  cu::Run(cu::ChannelAffine{.layout = {output.view.cols},
                            .in = output.view,
                            .center = log_priors_,
                            .scale = acoustic_scales_,
                            .out = result.view});
  if (options_.apply_exp) cu::Run(cu::Activate{cu::Activation::kExp, result.view, result.view});
  return result;
}

}  // namespace nnetkit
