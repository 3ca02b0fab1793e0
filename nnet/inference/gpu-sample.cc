#include "nnet/inference/gpu-sample.h"

#include <cmath>
#include <numeric>
#include <random>

#include "cudamatrix/active-device.h"
#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/log.h"
#include "nnet/compute/optimize.h"
#include "nnet/compute/runner.h"
#include "nnet/model/model-file.h"

namespace nnetkit {
namespace {

constexpr int32 kSampleUtterances = 8;
constexpr int32 kSampleFrames = 24;
// Well above what rounding does, and well below what a wrong kernel does.
constexpr double kFloatTolerance = 0.02;
constexpr double kLowPrecisionTolerance = 0.25;

struct Trial {
  std::string model;  ///< As bytes, which any device can read.
  GraphEnds ends;
  bool training = false;
  BaseFloat amplitude = 1;  ///< Of the made-up inputs.
};

Matrix Noise(int32 rows, int32 cols, BaseFloat amplitude) {
  std::mt19937 random(rows);
  std::normal_distribution<BaseFloat> normal;
  Matrix noise(rows, cols);
  for (int32 r = 0; r < rows; ++r) {
    for (BaseFloat &value : noise.Row(r)) value = amplitude * normal(random);
  }
  return noise;
}

void AppendValues(CuConstView values, Vector &all) {
  const Matrix host = ToHost(values);
  for (int32 r = 0; r < host.NumRows(); ++r)
    all.insert(all.end(), host.Row(r).begin(), host.Row(r).end());
}

/// All outputs, or in training all gradients.
Vector RunTrial(const Trial &trial, const Device &device) {
  const DeviceScope scope(device);
  Input input = Input::FromBytes(trial.model);
  Nnet nnet = ReadModel(input).nnet;
  Graph graph = trial.training ? TrainingGraph(nnet, trial.ends) : BuildGraph(nnet, trial.ends);
  if (!trial.training) OptimizeForInference(graph);

  const auto dim_of = [](const Step *step) { return step == nullptr ? 1 : step->dim; };
  const Matrix features =
      Noise(kSampleFrames * kSampleUtterances, dim_of(graph.Find<op::Features>()), trial.amplitude);
  const Matrix ivectors =
      Noise(kSampleUtterances, dim_of(graph.Find<op::Ivector>()), trial.amplitude);
  std::vector<Piece> pieces;
  for (int32 u = 0; u < kSampleUtterances; ++u) {
    const ConstMatrixView own = features.View().RowRange(u * kSampleFrames, kSampleFrames - u);
    pieces.push_back(PieceWithContext(graph, own, 0, own.rows));
    pieces.back().ivector = ivectors.Row(u);
  }
  std::vector<uint64> seeds(pieces.size());
  std::iota(seeds.begin(), seeds.end(), 0);
  Runner runner(graph, {.training = trial.training, .backward = trial.training});
  std::vector<Value> outputs = runner.Forward(pieces, seeds);

  Vector results;
  if (!trial.training) {
    for (const Value &output : outputs) AppendValues(output.view, results);
    return results;
  }
  for (Value &output : outputs)
    output = Value(CuMatrix(Noise(output.view.rows, output.view.cols, 1)));
  Gradients gradients = ZeroGradients(nnet);
  runner.Backward(std::move(outputs), gradients);
  for (const std::vector<Gradient> &component : gradients) {
    for (const Gradient &gradient : component) AppendValues(gradient.value, results);
  }
  return results;
}

/// The RMS of the difference over the RMS of `wanted`, where `wanted` is finite.
double RelativeError(const Vector &wanted, const Vector &got) {
  double signal = 1e-12 * static_cast<double>(wanted.size() + 1);
  double noise = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(wanted[i])) continue;
    signal += double{wanted[i]} * wanted[i];
    noise += std::pow(double{wanted[i]} - got[i], 2);
  }
  return std::sqrt(noise / signal);
}

/// False if even the CPU refuses the sample.
bool Compare(const Trial &trial, const Device &gpu, double tolerance) {
  Vector wanted;
  try {
    wanted = RunTrial(trial, OpenDevice({.use_gpu = "no", .num_threads = gpu.num_threads}));
  } catch (const Error &) {
    return false;
  }
  const double error = RelativeError(wanted, RunTrial(trial, gpu));
  if (error <= tolerance) return true;
  Fail(
      "the GPU and the CPU disagree: on a sample, their {} differ by {:.1f}%, and rounding "
      "explains {:.0f}%. Give --use-gpu=no, and please report this",
      trial.training ? "gradients" : "outputs", 100 * error, 100 * tolerance);
}

}  // namespace

void CheckGpuOnSample(const Nnet &nnet, const GraphEnds &ends, bool training) {
  if (!UsingGpu()) return;
  Trial trial = {TokenBytes(true, [&](TokenWriter &writer) { WriteNnet(nnet, writer); }), ends};
  const Device gpu = ActiveDevice();
  const double tolerance =
      gpu.precision == Precision::kFp32 ? kFloatTolerance : kLowPrecisionTolerance;
  // A network whose inputs are indices refuses noise, and takes zeros.
  if (!Compare(trial, gpu, tolerance)) {
    trial.amplitude = 0;
    if (!Compare(trial, gpu, tolerance))
      return Warn("the GPU is used untried: this network takes no made-up input");
  }
  // In less than float32, rounding alone can change a gradient greatly.
  trial.training = training;
  if (training) Compare(trial, {gpu.backend, Precision::kFp32, gpu.num_threads}, kFloatTolerance);
}

}  // namespace nnetkit
