#include <catch2/catch.hpp>

#include <cmath>
#include <numeric>
#include <thread>

#include "cudamatrix/backend.h"
#include "matrix/error.h"
#include "matrix/threads.h"
#include "nnet/compute/batcher.h"
#include "nnet/inference/frame-outputs.h"
#include "nnet/inference/gpu-sample.h"
#include "nnet/inference/xvectors.h"
#include "nnet/prepared-model.h"
#include "tests/nnet/component-runner.h"
#include "tests/nnet/networks.h"

namespace nnetkit::test {
namespace {

using Catch::Contains;

TEST_CASE("A long utterance in blocks gives the plain result", "[front-ends]") {
  const int32 factor = GENERATE(1, 3);
  RandomEngine random(0);
  const Matrix features = Gaussian(10'001, 70, random);
  Nnet nnet = NnetFromConfig(WideTdnn());
  const Graph plain = BuildGraph(nnet);
  const Piece whole = PieceWithContext(plain, features, 0, features.NumRows(), factor);
  const Matrix blocks = Prepare(WideTdnn(), {.frame_subsampling_factor = factor}).Compute(features);
  CHECK(Distance(blocks, RunPieces(nnet, plain, {&whole, 1}).output) < 1e-4);
}

/// The CPU, as a device that has no room for a large matrix.
class SmallDevice final : public Backend {
 public:
  SmallDevice() { SetActiveBackend(*this); }
  SmallDevice(const SmallDevice &) = delete;
  ~SmallDevice() override { SetActiveBackend(cpu_); }

  void *Allocate(size_t bytes) override {
    if (bytes > largest) throw OutOfMemory("out of memory");
    return cpu_.Allocate(bytes);
  }

  bool IsHost() const override { return true; }
  std::string Describe() const override { return "a small device"; }
  void Free(void *data) noexcept override { cpu_.Free(data); }
  void Copy(const Transfer &transfer) override { cpu_.Copy(transfer); }
  void Run(const cu::Kernel &kernel) override { cpu_.Run(kernel); }
  void Synchronize() override {}

  size_t largest = SIZE_MAX;

 private:
  Backend &cpu_ = CpuBackend();
};

TEST_CASE("A batch shrinks when memory runs out", "[front-ends]") {
  SmallDevice device;
  const Engine engine({NnetFromConfig(Network(1, "", "Append(input, input)"))}, {});
  const Matrix features = Ramp(300);
  const std::vector<UtteranceView> utterances(10, {features});
  const Vector expected = ValuesOf(ComputeFrameOutputs(engine, utterances).View());
  device.largest = expected.size() * sizeof(BaseFloat) / 4;
  CHECK(ValuesOf(ComputeFrameOutputs(engine, utterances).View()) == expected);
  device.largest = 100;
  CHECK_THROWS_AS(ComputeFrameOutputs(engine, utterances), OutOfMemory);
}

TEST_CASE("A recurrence restarts in each chunk, after the extra context", "[front-ends]") {
  const std::string running_sum = Network(
      1, Layer("sum", "NoOpComponent dim=1", "Sum(input, IfDefined(Offset(sum, -1)))"), "sum");
  const auto sums = [&](const ComputeOptions &options) {
    return ValuesOf(Prepare(running_sum, options).Compute(Ramp(5)));
  };
  CHECK(sums({}) == Vector{1, 3, 6, 10, 15});
  CHECK(sums({.frames_per_chunk = 2}) == Vector{1, 3, 3, 7, 5});
  CHECK(sums({.frames_per_chunk = 2, .extra_left_context = 1}) == Vector{2, 4, 5, 9, 9});
  CHECK(sums({.frames_per_chunk = 2, .extra_left_context = 1, .extra_left_context_initial = 0}) ==
        Vector{1, 3, 5, 9, 9});
  CHECK(sums({.frame_subsampling_factor = 2, .frames_per_chunk = 3}) == Vector{1, 6, 5});
}

TEST_CASE("Without chunk options a recurrence sees the whole utterance", "[front-ends]") {
  const int32 frames = GENERATE(300, 60'000);  // The longer one runs as a stream.
  const int32 delay = GENERATE(-1, 1);
  const int32 factor = GENERATE(1, 3);
  const std::string counter = Network(
      1,
      Layer("n", "NoOpComponent dim=1", fmt::format("Sum(input, IfDefined(Offset(n, {})))", delay)),
      "n");
  Matrix ones(frames, 1);
  for (int32 t = 0; t < frames; ++t) ones(t, 0) = 1;
  const std::array<ConstMatrixView, 3> batch = {ones.View().RowRange(0, 70),
                                                ones.View().RowRange(0, 0), ones};
  const auto outputs = Prepare(counter, {.frame_subsampling_factor = factor}).ComputeBatch(batch);
  for (size_t u = 0; u < batch.size(); ++u) {
    Vector counts;
    const int32 last = (batch[u].rows - 1) / factor * factor;
    for (int32 t = 0; t < batch[u].rows; t += factor)
      counts.push_back(static_cast<BaseFloat>(delay < 0 ? t + 1 : last - t + 1));
    CHECK((ValuesOf(outputs[u]) == counts));
  }
}

/// The CPU, as a GPU that can get one kind of kernel wrong.
class PretendGpu final : public Backend {
 public:
  PretendGpu() { SetActiveBackend(*this); }
  PretendGpu(const PretendGpu &) = delete;
  ~PretendGpu() override { SetActiveBackend(cpu_); }

  void Run(const cu::Kernel &kernel) override {
    cpu_.Run(kernel);
    if (const auto *forward = std::get_if<cu::Activate>(&kernel);
        forward != nullptr && fault == "forward")
      cpu_.Run(cu::Fill{1, forward->out});
    if (const auto *backward = std::get_if<cu::DiffActivate>(&kernel);
        backward != nullptr && fault == "backward")
      cpu_.Run(cu::Fill{1, backward->in_deriv});
  }

  bool IsHost() const override { return false; }
  std::string Describe() const override { return "a pretend GPU"; }
  void *Allocate(size_t bytes) override { return cpu_.Allocate(bytes); }
  void Free(void *data) noexcept override { cpu_.Free(data); }
  void Copy(const Transfer &transfer) override { cpu_.Copy(transfer); }
  std::unique_ptr<cu::PreparedWeights> PrepareWeights(CuConstView weights,
                                                      std::span<const int32> spans) override {
    return cpu_.PrepareWeights(weights, spans);
  }
  void Synchronize() override {}

  std::string fault;

 private:
  Backend &cpu_ = CpuBackend();
};

TEST_CASE("A GPU that disagrees with the CPU is refused", "[front-ends]") {
  const std::string config =
      Network(3,
              Layer("a", "AffineComponent input-dim=3 output-dim=4", "input") +
                  Layer("b", "TanhComponent dim=4", "a"),
              "b");
  PretendGpu gpu;
  const Nnet nnet = NnetFromConfig(config);
  CHECK_NOTHROW(CheckGpuOnSample(nnet, {}, true));
  gpu.fault = "forward";
  CHECK_THROWS_WITH(Prepare(config), Contains("disagree") && Contains("outputs"));
  gpu.fault = "backward";
  CHECK_NOTHROW(Prepare(config));
  CHECK_THROWS_WITH(CheckGpuOnSample(nnet, {}, true), Contains("gradients"));
}

TEST_CASE("A short remainder joins the last batch", "[front-ends]") {
  const auto ends = [](const std::vector<int32> &frames) {
    std::vector<int32> result;
    for (const IndexRange batch : CutBatches(frames, 10, std::identity()))
      result.push_back(batch.end);
    return result;
  };
  CHECK(ends({}).empty());
  CHECK(ends({6, 6, 30, 2, 2}) == std::vector{2, 5});
  CHECK(ends({6, 6, 30, 2, 3}) == std::vector{2, 3, 5});
}

TEST_CASE("Each chunk takes the online i-vector of its middle", "[front-ends]") {
  const std::string config =
      Network(1, "input-node name=ivector dim=1\n", "ReplaceIndex(ivector, t, 0)");
  const PreparedModel model = Prepare(config, {.frames_per_chunk = 3, .online_ivector_period = 2});
  CHECK(ValuesOf(model.Compute(Ramp(8), Ramp(3))) == Vector{1, 1, 1, 3, 3, 3, 3, 3});
  CHECK_THROWS_WITH(model.Compute(Ramp(80), Ramp(3)), Contains("too few"));
  CHECK_THROWS_WITH(model.Compute(Ramp(8)), Contains("needs an i-vector"));
}

TEST_CASE("An x-vector is the weighted mean of its padded chunks", "[front-ends]") {
  const std::string mean = Network(
      1,
      Layer("sums", "StatisticsExtractionComponent input-dim=1 include-variance=false", "input") +
          Layer("mean",
                "StatisticsPoolingComponent input-dim=2 left-context=0 right-context=10000 "
                "output-stddevs=false",
                "sums"),
      "mean");
  const Engine engine({NnetFromConfig(mean)}, {});
  const Matrix features = Ramp(6);
  const UtteranceView utterance = {features};
  const auto xvector = [&](XvectorOptions options) {
    return XvectorExtractor(engine, options).Compute({&utterance, 1})(0, 0);
  };
  const std::array<ConstMatrixView, 2> two = {features, features.View().RowRange(0, 2)};
  CHECK(ValuesOf(Prepare(mean).Embed(two, {.min_chunk_size = 1})) == Vector{3.5, 1.5});
  CHECK_THROWS_WITH(Prepare(mean).Embed(two, {.min_chunk_size = 3, .pad_input = false}),
                    Contains("utterance 1: it has no chunk of 3"));
  CHECK(xvector({.min_chunk_size = 1}) == Approx(3.5));
  CHECK(xvector({.min_chunk_size = 9}) == Approx((1 + 21 + 12) / 9.0));
  CHECK(xvector({.chunk_size = 4, .min_chunk_size = 3}) == Approx((4 * 2.5 + 2 * 17 / 3.0) / 6));
  CHECK(xvector({.chunk_size = 4, .min_chunk_size = 3, .pad_input = false}) == Approx(2.5));
}

TEST_CASE("A batch gives what its utterances give alone, and names the one at fault",
          "[front-ends][threads]") {
  RandomEngine random(0);
  const PreparedModel model = Prepare(WideTdnn(), {.num_threads = 3});
  const Matrix all = Gaussian(1700, 70, random);
  std::vector<ConstMatrixView> features = {all, all.View().RowRange(3, 5),
                                           all.View().RowRange(0, 0), all.View().RowRange(9, 1)};
  const std::vector<Matrix> outputs = model.ComputeBatch(features);
  for (size_t u = 0; u < features.size(); ++u)
    CHECK(Distance(outputs[u], model.Compute(features[u])) < 1e-4);
  features[3] = all.View().ColRange(0, 2);
  CHECK_THROWS_WITH(model.ComputeBatch(features),
                    Contains("utterance 3: the features have dimension 2"));
  CHECK(model.ComputeBatch({}).empty());
  CHECK(std::pair(model.LeftContext(), model.RightContext()) == std::pair(4, 3));
}

TEST_CASE("In int8 a frame depends on no other utterance, no cut and no thread",
          "[front-ends][low-precision]") {
  RandomEngine random(0);
  const Matrix features = Gaussian(4000, 70, random);
  const ConstMatrixView start = features.View().RowRange(0, 211);
  const PreparedModel model = Prepare(WideTdnn(), {.num_threads = 1, .precision = "int8"});
  const Matrix whole =
      Prepare(WideTdnn(), {.num_threads = 3, .precision = "int8"}).Compute(features);
  const Matrix alone = model.Compute(start);
  CHECK(ValuesOf(alone.View().RowRange(0, 208)) == ValuesOf(whole.View().RowRange(0, 208)));
  CHECK(ValuesOf(model.ComputeBatch(std::array{start.RowRange(7, 9), start})[1]) ==
        ValuesOf(alone));
  CHECK(ValuesOf(Stream(model).Accept(start)) == ValuesOf(alone.View().RowRange(0, 208)));
  const double error = Distance(alone, Prepare(WideTdnn()).Compute(start));
  CHECK(error > 1e-4);
  CHECK(error < 0.1);
}

// Early layers gain rows at the edges and later ones lose them, so outputs both lead and lag their
// bypass.
TEST_CASE("In int8 a TDNN-F that overwrites its bypass gives what a stream does",
          "[front-ends][low-precision]") {
  std::string layers = Layer("y0", "AffineComponent input-dim=20 output-dim=256", "input");
  for (int32 i = 1; i <= 6; ++i) {
    const auto name = [&](char letter, int32 back = 0) {
      return letter + std::to_string(i - back);
    };
    layers +=
        Layer(name('n'), "TdnnComponent input-dim=256 output-dim=80 time-offsets=-2,0",
              name('y', 1)) +
        Layer(name('w'), "TdnnComponent input-dim=80 output-dim=256 time-offsets=0,2", name('n')) +
        Layer(name('r'), "RectifiedLinearComponent dim=256", name('w')) +
        Layer(name('b'), "BatchNormComponent dim=256", name('r')) +
        Layer(name('y'), "NoOpComponent dim=256",
              "Sum(Scale(0.66, " + name('y', 1) + "), " + name('b') + ")");
  }
  const std::string config = Network(20, layers, "y6");
  RandomEngine random(0);
  const Matrix features = Gaussian(300, 20, random);
  const std::array<ConstMatrixView, 3> utterances = {features.View().RowRange(5, 90),
                                                     features.View().RowRange(9, 3), features};
  const PreparedModel model = Prepare(config, {.num_threads = 1, .precision = "int8"});
  const Matrix whole = model.Compute(features);
  const Matrix exact = Prepare(config).Compute(features);
  double signal = 0, noise = 0;
  for (int64 i = 0; i < exact.View().Size(); ++i) {
    signal += std::pow(exact.View().data[i], 2);
    noise += std::pow(whole.View().data[i] - exact.View().data[i], 2);
  }
  CHECK(10 * std::log10(signal / noise) > 30);
  Stream stream(model);
  for (int32 t = 0, row = 0; t < features.NumRows(); t += 20) {
    const Matrix piece = stream.Accept(features.View().RowRange(t, 20));
    CHECK(ValuesOf(piece) == ValuesOf(whole.View().RowRange(row, piece.NumRows())));
    row += piece.NumRows();
  }
  for (const int32 threads : {1, 4}) {
    const PreparedModel shared = Prepare(config, {.num_threads = threads, .precision = "int8"});
    CHECK(ValuesOf(shared.ComputeBatch(utterances)[2]) == ValuesOf(whole));
  }
}

TEST_CASE("Threads share one model", "[front-ends][threads]") {
  RandomEngine random(0);
  const Matrix features = Gaussian(400, 70, random);
  const PreparedModel model = Prepare(WideTdnn());
  std::vector<Matrix> outputs(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(outputs.size());
    for (Matrix &output : outputs) threads.emplace_back([&] { output = model.Compute(features); });
  }
  for (const Matrix &output : outputs) CHECK(ValuesOf(output) == ValuesOf(model.Compute(features)));
}

TEST_CASE("Jobs are delivered in order, up to a failure at any stage", "[front-ends][threads]") {
  const std::string failing = GENERATE("none", "read", "compute", "deliver");
  const auto reach = [&](const std::string &stage, int32 job) {
    if (stage == failing && job == 40) Fail("{}", stage);
  };
  SetNumThreads(4);
  std::vector<int32> delivered;
  std::string failure = "none";
  try {
    RunInOrder(4, [&, next = 0]() mutable -> Job {
      reach("read", next);
      if (next == 100) return nullptr;
      return [&, job = next++]() -> Delivery {
        std::this_thread::sleep_for(std::chrono::microseconds(job * 7919 % 300));
        reach("compute", job);
        return [&, job] {
          reach("deliver", job);
          delivered.push_back(job);
        };
      };
    });
  } catch (const Error &error) {
    failure = error.what();
  }
  SetNumThreads(0);
  std::vector<int32> expected(failing == "none" ? 100 : 40);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(failure == failing);
  CHECK(delivered == expected);
}

}  // namespace
}  // namespace nnetkit::test
