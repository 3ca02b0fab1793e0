#include <catch2/catch.hpp>

#include <numeric>
#include <thread>

#include "cudamatrix/backend.h"
#include "matrix/error.h"
#include "matrix/in-order.h"
#include "matrix/threads.h"
#include "nnet/compute/frame-outputs.h"
#include "nnet/compute/xvectors.h"
#include "nnet/prepared-model.h"
#include "tests/nnet/component-runner.h"
#include "tests/nnet/compute/random-network.h"
#include "tests/nnet/networks.h"
#include "tests/scratch.h"

namespace nnetkit::test {
namespace {

using Catch::Contains;

PreparedModel Prepare(const std::string &config, const ComputeOptions &options = {}) {
  const ScratchFolder folder;
  WriteNnet(NnetFromConfig(config), "model.raw", true);
  return PreparedModel("model.raw", options);
}

std::string Network(int32 dim, const std::string &layers, const std::string &output) {
  return fmt::format("input-node name=input dim={}\n{}output-node name=output input={}", dim,
                     layers, output);
}

/// Wide enough for Winograd.
std::string WideTdnn() {
  return Network(
      70,
      Layer("a", "TdnnComponent input-dim=70 output-dim=65 time-offsets=-1,0", "input") +
          Layer("b", "RectifiedLinearComponent dim=65", "a") +
          Layer("c", "TdnnComponent input-dim=65 output-dim=70 time-offsets=-3,0,3", "b") +
          Layer("d", "NoOpComponent dim=70", "Sum(c, Scale(0.5, input))"),
      "d");
}

Matrix Ramp(int32 rows) {
  Matrix ramp(rows, 1);
  for (int32 r = 0; r < rows; ++r) ramp(r, 0) = static_cast<BaseFloat>(r + 1);
  return ramp;
}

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
  const std::vector<Utterance> utterances(10, {features});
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
  const Utterance utterance = {features};
  const auto xvector = [&](XvectorOptions options) {
    return XvectorExtractor(engine, options).Compute({&utterance, 1})(0, 0);
  };
  CHECK(xvector({.min_chunk_size = 1}) == Approx(3.5));
  CHECK(xvector({.min_chunk_size = 9}) == Approx((1 + 21 + 12) / 9.0));
  CHECK(xvector({.chunk_size = 4, .min_chunk_size = 3}) == Approx((4 * 2.5 + 2 * 17 / 3.0) / 6));
  CHECK(xvector({.chunk_size = 4, .min_chunk_size = 3, .pad_input = false}) == Approx(2.5));
}

TEST_CASE("A stream gives the result of one chunk, in pieces of any size", "[front-ends]") {
  int32 compared = 0;
  for (uint64 seed = 0; seed < 120; ++seed) {
    const std::string config = RandomNetwork(seed, true);
    CAPTURE(seed, config);
    RandomEngine random(seed);
    const PreparedModel model =
        Prepare(config, {.frame_subsampling_factor = static_cast<int32>(1 + seed % 3),
                         .frames_per_chunk = INT32_MAX});
    const Matrix features =
        Gaussian(static_cast<int32>(1 + random() % 150), kRandomNetworkDim, random);
    const Matrix ivector = Gaussian(1, kRandomNetworkDim, random);
    Matrix whole;
    try {
      whole = model.Compute(features, ivector);
    } catch (const Error &) {
      continue;  // Under Switch, Kaldi's measure of context can fall short.
    }
    Stream stream(model, ivector.Row(0));
    Vector streamed;
    const auto take = [&](const Matrix &rows) {
      std::ranges::copy(ValuesOf(rows), std::back_inserter(streamed));
    };
    for (int32 done = 0, count = 0; done < features.NumRows(); done += count) {
      count = std::min(static_cast<int32>(random() % 12), features.NumRows() - done);
      take(stream.Accept(features.View().RowRange(done, count)));
    }
    take(stream.Finish());
    REQUIRE(Distance(streamed, ValuesOf(whole)) < 1e-4);
    ++compared;
  }
  CHECK(compared > 100);
}

TEST_CASE("A stream answers as soon as the context has arrived", "[front-ends]") {
  const PreparedModel model = Prepare(Network(1, "", "Sum(Offset(input, -1), Offset(input, 2))"));
  Stream stream(model);
  const Matrix frames = Ramp(4);
  CHECK(stream.Accept(frames.View().RowRange(0, 2)).NumRows() == 0);
  CHECK(ValuesOf(stream.Accept(frames.View().RowRange(2, 1))) == Vector{1 + 3});
  CHECK(ValuesOf(stream.Accept(frames.View().RowRange(3, 1))) == Vector{1 + 4});
  CHECK_THROWS_WITH(stream.Accept(Matrix(1, 2)), Contains("dimension 2"));
  CHECK(ValuesOf(stream.Finish()) == Vector{2 + 4, 3 + 4});
  CHECK_THROWS_WITH(stream.Accept(frames), Contains("finished"));
  CHECK(Stream(model).Finish().NumRows() == 0);
}

TEST_CASE("A model that cannot stream is refused with the reason", "[front-ends]") {
  const auto stream = [](const std::string &component, const std::string &input) {
    return Stream(Prepare(Network(1, Layer("a", component, input), "a")));
  };
  CHECK_THROWS_WITH(stream("TanhComponent dim=1", "Sum(input, IfDefined(Offset(a, 1)))"),
                    Contains("\"a\" is in a loop that runs backwards"));
  CHECK_THROWS_WITH(stream("ReduceComponent op=max dim=1 axes=time", "input"),
                    Contains("\"a\" needs the whole utterance"));
  CHECK_THROWS_WITH(stream("TanhComponent dim=1", "ReplaceIndex(input, t, 0)"),
                    Contains("ReplaceIndex"));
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
