#include <catch2/catch.hpp>
#include <cmath>
#include <thread>

#include "matrix/error.h"
#include "nnet/inference/stream-state.h"
#include "tests/nnet/component-runner.h"
#include "tests/nnet/compute/random-network.h"
#include "tests/nnet/networks.h"

namespace nnetkit::test {
namespace {

using Catch::Contains;

void Append(const Matrix &rows, Vector &values) {
  std::ranges::copy(ValuesOf(rows), std::back_inserter(values));
}

Vector InPieces(const PreparedModel &model, const Matrix &features, int32 size) {
  Stream stream(model);
  Vector values;
  for (const IndexRange cut : CutFrames(features.NumRows(), size))
    Append(stream.Accept(features.View().RowRange(cut.begin, cut.Size())), values);
  Append(stream.Finish(), values);
  return values;
}

std::string Factorized(const std::string &name, const std::string &input, int32 stride) {
  return Layer(name + "l",
               fmt::format(
                   "TdnnComponent input-dim=20 output-dim=16 use-bias=false time-offsets=-{},0",
                   stride),
               input) +
         Layer(name + "a",
               fmt::format("TdnnComponent input-dim=16 output-dim=20 time-offsets=0,{}", stride),
               name + "l") +
         Layer(name + "r", "RectifiedLinearComponent dim=20", name + "a") +
         Layer(name + "b", "BatchNormComponent dim=20", name + "r") +
         Layer(name, "NoOpComponent dim=20", fmt::format("Sum(Scale(0.66, {}), {}b)", input, name));
}

/// Each takes 4 features and an i-vector of 2, though only "ivector" reads that.
std::string Config(const std::string &kind) {
  std::string layers = "input-node name=ivector dim=2\n";
  layers +=
      kind == "ivector"
          ? Layer("a", "AffineComponent input-dim=10 output-dim=20",
                  "Append(Offset(input, -1), input, ReplaceIndex(ivector, t, 0))")
          : Layer("a", "TdnnComponent input-dim=4 output-dim=20 time-offsets=-1,0,1", "input");
  if (kind != "lstm")
    return Network(4, layers + Factorized("b", "a", 1) + Factorized("c", "b", 3), "c");
  return Network(4,
                 layers +
                     Layer("gates", "AffineComponent input-dim=25 output-dim=20",
                           "Append(a, IfDefined(Offset(m, -3)))") +
                     Layer("cell", "LstmNonlinearityComponent cell-dim=5",
                           "Append(gates, IfDefined(Offset(c, -3)))") +
                     "dim-range-node name=c input-node=cell dim-offset=0 dim=5\n"
                     "dim-range-node name=m input-node=cell dim-offset=5 dim=5\n",
                 "Offset(m, 2)");
}

std::string Pooling(int32 left, int32 right, int32 period, const std::string &output) {
  return Network(
      2,
      Layer("sums",
            fmt::format("StatisticsExtractionComponent input-dim=2 output-period={}", period),
            "input") +
          Layer("pool",
                fmt::format("StatisticsPoolingComponent input-dim=5 input-period={} "
                            "left-context={} right-context={} "
                            "num-log-count-features=1 output-stddevs=true variance-floor=0.01",
                            period, left, right),
                "sums"),
      fmt::format("Append(input, {})", output));
}

TEST_CASE("A stream gives the result of one chunk, in pieces of any size", "[streams]") {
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

TEST_CASE("A stream answers as soon as the context has arrived", "[streams]") {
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

TEST_CASE("A model that cannot stream is refused with the reason", "[streams]") {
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

/// Streams join, take pieces of any size and end at random. Each has a twin that goes alone.
/// Returns the largest difference between the two.
double ServeBesideTwins(const PreparedModel &model, uint64 seed) {
  RandomEngine random(seed);
  struct Pair {
    Stream together;
    Stream alone;
  };
  std::vector<Pair> pairs;
  double worst = 0;
  for (int32 round = 0; round < 40; ++round) {
    const Matrix ivector = Gaussian(1, 2, random);
    if (random() % 2 == 0)
      pairs.push_back({Stream(model, ivector.Row(0)), Stream(model, ivector.Row(0))});
    const Matrix frames = Gaussian(40, 4, random);
    std::vector<Stream::Piece> pieces;
    for (Pair &pair : pairs) {
      if (random() % 3 == 0) {
        for (Stream *stream : {&pair.together, &pair.alone}) stream->SetIvector(ivector.Row(0));
      }
      const auto first = static_cast<int32>(random() % 20);
      pieces.push_back({&pair.together,
                        frames.View().RowRange(first, static_cast<int32>(random() % 14)),
                        random() % 12 == 0});
    }
    const std::vector<Matrix> outputs = Stream::AcceptAll(pieces);
    for (auto n = std::ssize(pairs) - 1; n >= 0; --n) {
      Vector alone = ValuesOf(pairs[n].alone.Accept(pieces[n].frames));
      if (pieces[n].ends) {
        Append(pairs[n].alone.Finish(), alone);
        pairs.erase(pairs.begin() + n);
      }
      worst = std::max(worst, Distance(ValuesOf(outputs[n]), alone));
    }
  }
  return worst;
}

TEST_CASE("Many streams give what each gives alone, on several threads", "[streams][threads]") {
  const std::string kind = GENERATE("tdnnf", "lstm", "ivector");
  const PreparedModel model = Prepare(Config(kind), {.frame_subsampling_factor = 3});
  std::array<double, 3> distances{};
  {
    std::vector<std::jthread> threads(distances.size());
    for (size_t i = 0; i < threads.size(); ++i)
      threads[i] = std::jthread([&, i] { distances[i] = ServeBesideTwins(model, i); });
  }
  CHECK(std::ranges::max(distances) < 1e-5);
}

TEST_CASE("A new i-vector holds for the frames that are computed next", "[streams]") {
  const PreparedModel model = Prepare(
      Network(1, "input-node name=ivector dim=1\n", "Sum(input, ReplaceIndex(ivector, t, 0))"));
  Stream stream(model, Vector{10});
  CHECK(ValuesOf(stream.Accept(Ramp(2))) == Vector{11, 12});
  stream.SetIvector(Vector{20});
  CHECK(ValuesOf(stream.Accept(Ramp(1))) == Vector{21});
  CHECK_THROWS_WITH(stream.SetIvector(Vector{1, 2}), Contains("dimension 2"));
}

TEST_CASE("One stream's bad input harms no other", "[streams]") {
  RandomEngine random(0);
  const PreparedModel model = Prepare(WideTdnn());
  const Matrix good = Gaussian(250, 70, random);
  Matrix bad = good;
  bad(249, 0) = bad(0, 0) = NAN;
  Stream first(model), second(model), foreign(Prepare(WideTdnn()));
  const auto accept = [&](Stream &other, ConstMatrixView frames) {
    return Stream::AcceptAll(
        std::array{Stream::Piece{&first, good, true}, Stream::Piece{&other, frames}});
  };
  CHECK_THROWS_WITH(accept(second, Ramp(3)), Contains("stream 1: the features have dimension 1"));
  CHECK_THROWS_WITH(accept(first, good), Contains("given twice"));
  CHECK_THROWS_WITH(accept(foreign, good), Contains("another model"));
  CHECK(Distance(accept(second, bad)[0], model.Compute(good)) < 1e-4);
}

TEST_CASE("A long stream in long pieces reaches Winograd, with the same result", "[streams]") {
  RandomEngine random(0);
  const Matrix features = Gaussian(4000, 70, random);
  const PreparedModel model = Prepare(WideTdnn());
  CHECK(Distance(InPieces(model, features, GENERATE(333, 3500)), InPieces(model, features, 50)) <
        1e-4);
}

TEST_CASE("A running window equals the window summed afresh", "[streams]") {
  const std::string config =
      GENERATE(Pooling(9999, 0, 1, "pool"), Pooling(60, 6, 3, "Round(pool, 3)"),
               Pooling(90, 0, 1, "Offset(pool, -20), Offset(pool, 9)"));
  const bool optimize = GENERATE(true, false);
  CAPTURE(config, optimize);
  RandomEngine random(0);
  const Matrix features = Gaussian(500, 2, random);
  const PreparedModel model =
      Prepare(config, {.frames_per_chunk = INT32_MAX, .optimize = optimize});
  CHECK(Distance(InPieces(model, features, 7), ValuesOf(model.Compute(features))) < 1e-4);
}

TEST_CASE("A running window recovers once a huge or non-finite value has left it", "[streams]") {
  RandomEngine random(0);
  Matrix features = Gaussian(200, 2, random);
  const PreparedModel model = Prepare(Pooling(50, 0, 1, "pool"));
  const Vector clean = InPieces(model, features, 10);
  features(100, 0) = GENERATE(1e15f, NAN, INFINITY);
  const Vector spoilt = InPieces(model, features, 10);
  constexpr int64 kRecovered = int64{151} * 7;
  CHECK(Distance(Vector(spoilt.begin() + kRecovered, spoilt.end()),
                 Vector(clean.begin() + kRecovered, clean.end())) < 1e-5);
}

TEST_CASE("A steady stream makes no plans, and its work does not grow with a window", "[streams]") {
  const std::string config = GENERATE(Config("tdnnf"), Config("lstm"), Pooling(9999, 0, 1, "pool"));
  const auto engine = std::make_shared<const Engine>(Model{NnetFromConfig(config)},
                                                     ComputeOptions{.frame_subsampling_factor = 3});
  StreamState stream(engine, {});
  const Matrix frames(10, engine->InputDim());
  Phase phase = engine->Moves().Start();
  std::shared_ptr<const Move> move;
  int64 plans = 0;
  for (int32 call = 0; call < 60; ++call) {
    if (call == 30) plans = engine->NumPlansMade();
    StreamState::Advance(std::array{StreamState::Arrival{&stream, frames}});
    move = engine->Moves().Find(phase, frames.NumRows(), false);
    phase = move->next;
  }
  CHECK(engine->NumPlansMade() == plans);
  for (const StepDemand &demand : move->demand) {
    CHECK(demand.input_frames.Count() <= (demand.reads.empty() ? 100 : 12));
    CHECK(demand.kept.Count() <= 3);
  }
}

}  // namespace
}  // namespace nnetkit::test
