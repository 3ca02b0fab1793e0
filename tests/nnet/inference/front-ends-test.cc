#include <catch2/catch.hpp>

#include <numeric>
#include <thread>

#include "cudamatrix/backend.h"
#include "matrix/error.h"
#include "matrix/in-order.h"
#include "matrix/threads.h"
#include "nnet/inference/frame-outputs.h"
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
          "[front-ends][narrow]") {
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
