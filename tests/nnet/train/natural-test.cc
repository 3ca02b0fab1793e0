// Natural gradient, self-repair and the dropout schedule.

#include <catch2/catch.hpp>
#include <cmath>

#include "cudamatrix/kernels.h"
#include "nnet/train/dropout-schedule.h"
#include "nnet/train/optimizer.h"
#include "tests/backends.h"
#include "tests/nnet/component-runner.h"
#include "tests/nnet/networks.h"

namespace nnetkit::test {
namespace {

TEST_CASE("A Fisher estimate damps the samples' main direction, and keeps their size", "[train]") {
  OnEachBackend([] {
    // The covariance is diag(16, 1, 1, 1) / 4, which a rank of 1 can hold.
    const CuMatrix samples(MatrixOf(4, {4, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}));
    FisherEstimate estimate(4, false, {1, 2}, {.update_period = 1, .history = 1});
    double scale = 0;
    for (int32 i = 0; i < 10; ++i) {
      estimate.Observe(samples.View().RowRange(0, 1));
      estimate.Observe(samples.View().RowRange(1, 3));
      scale = estimate.Conclude({});
      estimate.Learn();
      estimate.Advance();
    }
    const double smoothing = 2 * 19.0 / 4;
    const auto main = static_cast<BaseFloat>(4 * (1 + smoothing) / (16 + smoothing));
    const Matrix expected = MatrixOf(4, {main, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1});
    CuMatrix right = samples;
    CuMatrix left = samples;
    estimate.MultiplyFromRight(right);
    estimate.MultiplyFromLeft(left);
    CHECK(Distance(ToHost(right), expected) < 1e-4);
    CHECK(Distance(ToHost(left), expected) < 1e-4);
    CHECK(scale == Approx(std::sqrt(19 / (main * main + 3))).epsilon(1e-4));
  });
}

TEST_CASE("Natural gradient learns as well from a sample of a long minibatch", "[train]") {
  // Only every third row is large in its first column, as under subsampling.
  constexpr int32 kRows = 5400, kDim = 8;
  RandomEngine random(1);
  Matrix host = Gaussian(kRows, kDim, random);
  for (int32 r = 0; r < kRows; r += 3) host(r, 0) *= 10;
  const CuMatrix samples(host);
  const auto preconditioned = [&](int32 rows_at_once) {
    std::vector<Gradient> gradient(1);
    gradient[0].value = CuMatrix(MatrixOf(kDim, Vector(kDim, 1)));
    Preconditioner preconditioner({.columns = {1}}, gradient);
    for (int32 r = 0; r < kRows; r += rows_at_once)
      preconditioner.Observe(samples.View().RowRange(r, rows_at_once), {});
    preconditioner.Apply({});
    return ToHost(gradient[0].value);
  };
  const Matrix exact = preconditioned(kRows / 6), sampled = preconditioned(kRows);
  CHECK(exact(0, 0) < exact(0, 1) / 2);
  CHECK(sampled(0, 0) == Approx(exact(0, 0)).epsilon(0.1));
  CHECK(sampled(0, 1) == Approx(exact(0, 1)).epsilon(0.15));
}

TEST_CASE("A Fisher estimate survives zeros, one sample and NaN", "[train]") {
  FisherEstimate estimate(6, true, {4}, {});
  const auto scale_for = [&](const Vector &values) {
    estimate.Observe(CuMatrix(MatrixOf(5, values)));
    const double scale = estimate.Conclude({});
    estimate.Learn();
    estimate.Advance();
    return scale;
  };
  CHECK(scale_for({1e6, 2, 3, 4, 5}) > 1);
  CHECK(scale_for(Vector(5)) >= 1);
  CHECK(std::isnan(scale_for({NAN, 0, 0, 0, 0})));
  CHECK(std::isfinite(scale_for({1, 0, 0, 0, 0})));
}

/// The derivative of the input, for none at the output, in the second of two steps with
/// self-repair.
Vector Nudges(const std::string &component, const Vector &input) {
  const auto dim = static_cast<int32>(input.size());
  Nnet nnet = NnetFromConfig("input-node name=input dim=" + std::to_string(dim) + "\n" +
                             Layer("a", component, "input") + "output-node name=output input=a");
  const Graph graph = BuildGraph(nnet);
  const Matrix features = MatrixOf(dim, input);
  const Piece piece = PieceWithContext(graph, features, 0, 1);
  const Matrix zeros(1, graph.Output().dim);
  Vector nudges;
  for (int32 step = 0; step < 2; ++step) {
    CHECK(nudges == Vector(nudges.size()));
    nnet.GetComponent(0).BeginSelfRepair(2);
    nudges = ValuesOf(RunPieces(nnet, graph, {&piece, 1}, &zeros, true).features_deriv);
    nnet.GetComponent(0).EndSelfRepair(nullptr);
  }
  return nudges;
}

TEST_CASE("Self-repair moves saturated units back, and no others", "[train]") {
  OnEachBackend([] {
    const auto check = [](const std::string &component, const Vector &input,
                          const Vector &expected) {
      CAPTURE(component);
      CHECK_THAT(Nudges(component + " self-repair-scale=0.05", input),
                 Catch::Matchers::Approx(expected).margin(1e-4));
    };
    check("RectifiedLinearComponent dim=2", {-1, 1}, {0.1f, -0.1f});
    check("RectifiedLinearComponent dim=4 block-dim=2", {-1, -1, -1, 1}, {0.1f, 0, 0.1f, 0});
    check("SigmoidComponent dim=3", {-20, 1, 20}, {0.1f, 0, -0.1f});
    check("TanhComponent dim=3", {-20, 0.5f, 20}, {0.1f, 0, -0.1f});
    check("LstmNonlinearityComponent cell-dim=1", {0, 20, 0.1f, -20, 0}, {0, -0.1f, 0, 0.1f, 0});
    check("OutputGruNonlinearityComponent cell-dim=1 param-stddev=0", {0.5f, 20, 0}, {0, -0.1f, 0});
  });
}

TEST_CASE("A dropout schedule joins its points by straight lines", "[train]") {
  Nnet nnet = NnetFromConfig("input-node name=input dim=2\n" +
                             Layer("a", "GeneralDropoutComponent dim=2", "input") +
                             Layer("b", "DropoutComponent dim=2 dropout-proportion=0.9", "a") +
                             "output-node name=output input=b");
  const auto at = [&](const std::string &text, double done) {
    DropoutSchedule(text, nnet).Apply(done);
    return Vector{*nnet.GetComponent(0).DropoutProportion(),
                  *nnet.GetComponent(1).DropoutProportion()};
  };
  CHECK(at("a=0,0@0.25,0.5@0.5,0", 0.375) == Vector{0.25f, 0.9f});
  CHECK(at("0,0.5,0", 0.75) == Vector{0.25f, 0.25f});
  CHECK(at("0,1 b=0.5,0.25", 1) == Vector{1, 0.25f});
  CHECK_THROWS_WITH(at("0.5", 0), Catch::Contains("a first and a last"));
  CHECK_THROWS_WITH(at("0,2", 0), Catch::Contains("between 0 and 1"));
  CHECK_THROWS_WITH(at("0,0@0.6,0@0.4,0", 0), Catch::Contains("must not decrease"));
  CHECK_THROWS_WITH(at("c=0,1", 0), Catch::Contains("no dropout component"));
}

}  // namespace
}  // namespace nnetkit::test
