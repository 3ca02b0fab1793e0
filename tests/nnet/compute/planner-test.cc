#include <fmt/format.h>

#include <catch2/catch.hpp>

#include <set>

#include "nnet/compute/optimize.h"
#include "tests/backends.h"
#include "tests/nnet/component-runner.h"
#include "tests/nnet/compute/naive-evaluator.h"
#include "tests/nnet/compute/random-network.h"
#include "tests/nnet/networks.h"

namespace nnetkit::test {
namespace {

using Catch::Contains;

constexpr double kTolerance = 5e-4;

void AppendRows(ConstMatrixView rows, Matrix &to) {
  to.ResizeRows(to.NumRows() + rows.rows);
  CopyMatrix(rows, to.View().RowRange(to.NumRows() - rows.rows, rows.rows));
}

/// False if the network has no result for the random batch, on which all must agree too.
bool CheckAgainstNaive(const std::string &config, uint64 seed, int32 longest = 12) {
  CAPTURE(seed, config);
  Nnet nnet = NnetFromConfig(config, seed);
  const Graph plain = BuildGraph(nnet);
  RandomEngine random(seed);
  const Matrix ivectors = Gaussian(3, kRandomNetworkDim, random);
  const auto factor = static_cast<int32>(1 + random() % 3);
  std::vector<Matrix> features;
  std::vector<Piece> pieces;
  for (const int32 length : {7, 1, longest}) {
    features.push_back(Gaussian(length, kRandomNetworkDim, random));
    Piece piece = PieceWithContext(plain, features.back(), 0, length, factor);
    piece.window = {piece.window.begin - static_cast<int32>(random() % 3),
                    std::max(piece.window.end, length)};
    piece.ivector = ivectors.Row(static_cast<int32>(pieces.size()));
    pieces.push_back(piece);
  }

  Results expected = {Matrix(0, kRandomNetworkDim), Matrix(0, kRandomNetworkDim)};
  Matrix out_deriv(0, kRandomNetworkDim);
  Gradients gradients = ZeroGradients(nnet);
  for (const Piece &piece : pieces) {
    NaiveEvaluator naive(nnet, piece);
    const std::optional<Matrix> output = naive.Forward();
    if (!output) {
      CHECK_THROWS_WITH(RunPieces(nnet, plain, pieces), Contains("cannot be computed"));
      return false;
    }
    const Matrix deriv = Gaussian(output->NumRows(), kRandomNetworkDim, random);
    AppendRows(*output, expected.output);
    AppendRows(deriv, out_deriv);
    AppendRows(naive.Backward(deriv, gradients), expected.features_deriv);
  }

  const Graph training = TrainingGraph(nnet);
  for (const Graph *graph : {&plain, &training}) {
    const Results got = RunPieces(nnet, *graph, pieces, &out_deriv);
    REQUIRE(Distance(got.output, expected.output) < kTolerance);
    REQUIRE(Distance(got.features_deriv, expected.features_deriv) < kTolerance);
    auto next = got.gradients.begin();
    for (const std::vector<Gradient> &of_component : gradients) {
      for (const Gradient &gradient : of_component)
        REQUIRE(Distance(*next++, ToHost(gradient.value)) < kTolerance);
    }
  }
  Graph optimized = BuildGraph(nnet);
  OptimizeForInference(optimized);
  REQUIRE(Distance(RunPieces(nnet, optimized, pieces).output, expected.output) < kTolerance);
  return true;
}

int32 CountComputed(uint64 first_seed, uint64 graphs) {
  int32 computed = 0;
  for (uint64 i = 0; i < graphs; ++i)
    computed += CheckAgainstNaive(RandomNetwork(first_seed + i), first_seed + i) ? 1 : 0;
  return computed;
}

std::string Steps(const std::string &config) {
  const Nnet nnet = NnetFromConfig("input-node name=input dim=4\n" + config);
  Graph graph = BuildGraph(nnet);
  OptimizeForInference(graph);
  return ToString(graph);
}

std::string Output(const std::string &input) { return "output-node name=output input=" + input; }

TEST_CASE("The planner agrees with a naive evaluator on random graphs", "[planner]") {
  CHECK(CountComputed(0, 300) > 270);
}

TEST_CASE("Random graphs run on every back end", "[planner]") {
  OnEachBackend([] { CHECK(CountComputed(1000, 6) > 3); });
}

std::string Tdnn(const std::string &name, int32 in, int32 out, const std::string &offsets,
                 const std::string &input) {
  return Layer(
      name,
      fmt::format("TdnnComponent input-dim={} output-dim={} time-offsets={}", in, out, offsets),
      input);
}

TEST_CASE("TDNN layers train by products of taps", "[planner]") {
  constexpr int32 kDim = kRandomNetworkDim, kWide = 2 * kDim + 1;
  // The second reader of "wide" adds to the derivative that the first has set.
  const std::string config = Network(kDim,
                                     Tdnn("wide", kDim, kWide, "-1,0,1", "input") +
                                         Tdnn("a", kWide, kDim, "-1,0", "wide") +
                                         Tdnn("b", kWide, kDim, "-1,0 use-bias=false", "wide") +
                                         Tdnn("c", kDim, kDim, "-2,-1,0,1,2,3", "Sum(a, b)"),
                                     "c");
  const Nnet nnet = NnetFromConfig(config);
  const Graph graph = TrainingGraph(nnet);
  const Matrix features(7, kDim);
  const Piece piece = PieceWithContext(graph, features, 0, features.NumRows());
  const Plan plan = Planner(graph, true).Make(Minibatch(graph, {&piece, 1}).shapes);
  std::set<std::string> with_taps;
  for (int32 s = 0; s < graph.NumSteps(); ++s) {
    if (!plan.steps[s].taps.empty()) with_taps.insert(graph.steps[s].name);
  }
  // "wide" reads the first frame twice, and "c" has far fewer rows than its source.
  CHECK(with_taps == std::set<std::string>{"a", "b"});
  OnEachBackend([&] {
    for (uint64 seed = 0; seed < 4; ++seed) CHECK(CheckAgainstNaive(config, seed));
  });
}

TEST_CASE("TDNN layers that are large enough for Winograd train alike", "[planner]") {
  constexpr int32 kDim = kRandomNetworkDim;
  CHECK(CheckAgainstNaive(
      Network(kDim,
              Tdnn("first", kDim, 70, "0", "input") + Tdnn("narrow", 70, 64, "-1,0", "first") +
                  Tdnn("wide", 64, 70, "-1,0,1", "narrow") +
                  Tdnn("last", 70, kDim, "0", "Sum(first, wide)"),
              "last"),
      0, 300));
}

TEST_CASE("Of a long minibatch, a TDNN layer shows natural gradient every fifth row", "[planner]") {
  struct Recorder final : SampleObserver {
    void Observe(CuConstView for_columns, CuConstView /*for_rows*/) override {
      inputs = ToHost(for_columns);
    }
    Matrix inputs;
  } recorder;
  constexpr int32 kFrames = 2001;
  Nnet nnet = NnetFromConfig(Network(
      1, Layer("relu", "RectifiedLinearComponent dim=1", "input") + Tdnn("a", 1, 1, "-1,0", "relu"),
      "a"));
  const Graph graph = TrainingGraph(nnet);
  Matrix times(kFrames, 1);
  for (int32 t = 0; t < kFrames; ++t) times(t, 0) = static_cast<float>(t);
  const Piece piece = PieceWithContext(graph, times, 0, kFrames);
  Gradients gradients = ZeroGradients(nnet);
  gradients[1][0].observer = &recorder;
  Runner runner(graph, {.backward = true});
  runner.Backward(runner.Forward({&piece, 1}), gradients);
  REQUIRE(recorder.inputs.NumRows() == 401);
  CHECK(Distance(recorder.inputs.View().RowRange(399, 2), MatrixOf(2, {1994, 1995, 1999, 2000})) ==
        0);
}

TEST_CASE("A TDNN-F layer becomes two products", "[planner]") {
  CHECK(Steps(Layer("linear",
                    "TdnnComponent input-dim=4 output-dim=2 time-offsets=-1,0 use-bias=false",
                    "input") +
              Layer("affine", "TdnnComponent input-dim=2 output-dim=4 time-offsets=0,1", "linear") +
              Layer("relu", "RectifiedLinearComponent dim=4", "affine") +
              Layer("norm", "SpatialBNComponent channels=2 spatial-dim=2", "relu") +
              Layer("drop", "GeneralDropoutComponent dim=4", "norm") +
              Layer("sum", "NoOpComponent dim=4", "Sum(Scale(0.66, input), drop)") +
              Output("sum")) ==
        "input [4] = input\n"
        "linear [2] = product input(t-1) input(t)\n"
        "sum [4] = product+bias+relu+scale+addend linear(t) linear(t+1) input(t)\n"
        "output [4] = copy sum(t)\n");
}

TEST_CASE("What does not depend on a loop is hoisted out of it", "[planner]") {
  CHECK_THAT(Steps(Layer("a", "AffineComponent input-dim=8 output-dim=4",
                         "Append(input, IfDefined(Offset(a, -3)))") +
                   Output("a")),
             Contains("a_hoisted [4] = product+bias input(t)\nloop with delay -3:\n  a [4] = "
                      "product+addend a(t-3) a_hoisted(t)"));
}

TEST_CASE("Subsampling computes only the frames that are needed", "[planner]") {
  const Nnet nnet =
      NnetFromConfig("input-node name=input dim=4\n" + Layer("a", "TanhComponent dim=4", "input") +
                     Output("Append(a, Offset(a, 1))"));
  const Graph graph = BuildGraph(nnet);
  std::vector<int32> times;
  FindDemand(graph, {{0, 9}, {0, 9}, 9, {0, 3, 3}})[1].frames.ForEach(
      [&](int32 t) { times.push_back(t); });
  CHECK(times == std::vector{0, 1, 3, 4, 6, 7});
}

TEST_CASE("What only repeats an edge is computed once", "[planner]") {
  const Nnet nnet = NnetFromConfig(
      "input-node name=input dim=4\n" +
      Layer("a", "TdnnComponent input-dim=4 output-dim=4 time-offsets=-1,2", "input") +
      Output("Append(Offset(a, -9), a, Offset(a, 9))"));
  Graph graph = BuildGraph(nnet);
  OptimizeForInference(graph);
  CHECK(FindDemand(graph, {{0, 9}, {-10, 20}, 9, {0, 1, 9}})[1].frames ==
        FrameSet(IndexRange{-2, 10}));
}

TEST_CASE("A network that cannot be computed is refused by node and cause", "[planner]") {
  const auto with_input = [](const std::string &input) {
    const Nnet nnet =
        NnetFromConfig("input-node name=input dim=4\ninput-node name=extra dim=4\n" +
                       Layer("pool", "ReduceComponent op=sum dim=4 axes=time", "input") +
                       Layer("a", "TanhComponent dim=4", input) + Output("Sum(a, input)"));
    FindDemand(BuildGraph(nnet), {{0, 5}, {0, 5}, 5, {0, 1, 5}});
  };
  const auto [input, cause] = GENERATE(table<std::string, std::string>({
      {"Sum(input, a)", "cycle without a time offset"},
      {"Sum(input, Offset(a, -1))", "no IfDefined or Failover"},
      {"Sum(input, IfDefined(Offset(a, -1)), IfDefined(Offset(a, 1)))", "earlier and later"},
      {"Sum(input, IfDefined(Round(Offset(a, -1), 2)))", "only Offset"},
      {"Sum(input, IfDefined(Offset(a, 0, 1)))", "values of x"},
      {"IfDefined(Offset(a, -1))", "never starts"},
      {"extra", "reads the input \"extra\""},
      {"Sum(input, pool)", "ReplaceIndex"},
      {"Offset(Round(Offset(Round(Offset(input, 900000), 2), 900000), 2), 900000)", "limit"},
  }));
  CHECK_THROWS_WITH(with_input(input), Contains("\"a\"") && Contains(cause));
  for (const std::string far : {"Offset(input, -100000)", "IfDefined(Offset(input, 100000))",
                                "ReplaceIndex(pool, t, 100000)"}) {
    CHECK_THROWS_WITH(with_input("Sum(" + far + ", Round(input, 9973))"),
                      Contains("limit for Round and Switch"));
  }
}

TEST_CASE("FrameSet behaves as a set of integers", "[planner]") {
  RandomEngine random(0);
  const auto number = [&] { return static_cast<int32>(random() % 400) - 200; };
  const auto draw = [&](FrameSet &bits, std::set<int32> &plain) {
    for (uint64 i = random() % 4; i > 0; --i) {
      const IndexRange range = {number(), number()};
      bits.Insert(range);
      for (int32 t = range.begin; t < range.end; ++t) plain.insert(t);
    }
  };
  for (int32 round = 0; round < 100; ++round) {
    FrameSet a, b;
    std::set<int32> in_a, in_b;
    draw(a, in_a);
    draw(b, in_b);
    const int32 shift = number();
    const int32 period = 1 + static_cast<int32>(random() % (round % 2 == 0 ? 8 : 150));
    FrameSet both, difference, either, shifted, every_nth, from_ranges;
    for (int32 t = 400; t >= -400; --t) {
      if (in_a.contains(t)) (in_b.contains(t) ? both : difference).Insert(t);
      if (in_a.contains(t) || in_b.contains(t)) either.Insert(t);
      if (in_a.contains(t - shift)) shifted.Insert(t);
      if (in_a.contains(t) && (t - shift) % period == 0) every_nth.Insert(t);
    }
    a.ForEachRange([&](IndexRange range) { from_ranges.Insert(range); });
    REQUIRE(a.Count() == std::ssize(in_a));
    REQUIRE((a & b) == both);
    REQUIRE((a - b) == difference);
    REQUIRE(a.Shifted(shift) == shifted);
    REQUIRE(a.EveryNth(period, shift) == every_nth);
    REQUIRE(from_ranges == a);
    REQUIRE((a |= b) == either);
  }
}

TEST_CASE("A time map's preimage is the times that it maps into the set", "[planner]") {
  RandomEngine random(0);
  const auto below = [&](int32 end) { return static_cast<int32>(random() % end); };
  for (int32 round = 0; round < 200; ++round) {
    TimeMap map;
    for (int32 i = below(4); i > 0; --i) {
      map.Round(1 + below(round % 2 == 0 ? 4 : 70));
      map.Offset(below(41) - 20);
    }
    FrameSet sources, readers;
    for (int32 i = below(8); i > 0; --i) {
      const int32 begin = below(400) - 200;
      sources.Insert({begin, begin + below(40)});
    }
    const IndexRange among = {-600, 600};
    for (int32 t = among.begin; t < among.end; ++t) {
      if (sources.Contains(map(t))) readers.Insert(t);
    }
    REQUIRE(map.Preimage(sources, among) == readers);
  }
}

TEST_CASE("The context is found for periods near the limit", "[planner]") {
  const auto [input, left] = GENERATE(table<std::string, int32>({
      {"Round(input, 9973)", 9972},
      {"Switch(Round(input, 4999), Round(input, 4999))", 4998},
      {"Round(Switch(input, input), 4999)", 4998},
  }));
  const Nnet nnet = NnetFromConfig("input-node name=input dim=2\n" + Output(input));
  const Context context = BuildGraph(nnet).contexts.at(kInputAxis);
  CHECK(context.left == left);
  CHECK(context.right == 0);
}

}  // namespace
}  // namespace nnetkit::test
