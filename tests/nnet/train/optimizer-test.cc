#include <catch2/catch.hpp>

#include <cmath>

#include "cudamatrix/kernels.h"
#include "nnet/train/orthonormal.h"
#include "nnet/train/row-loss.h"
#include "nnet/train/training.h"
#include "tests/backends.h"
#include "tests/nnet/component-runner.h"
#include "tests/nnet/networks.h"

namespace nnetkit::test {
namespace {

using Method = OptimizerOptions::Method;

/// A component whose first parameters start as a column of two ones.
struct OneLayer {
  OneLayer(const std::string &component, Method method,
           OptimizerOptions options = {.momentum = 0.5})
      : nnet(NnetFromConfig("input-node name=input dim=1\n" + Layer("a", component, "input") +
                            "output-node name=output input=a")),
        optimizer(nnet, {0}, (options.method = method, options)) {
    cu::Run(cu::Fill{1, nnet.GetComponent(0).Parameters()[0]});
  }

  /// At the rate 0.1, for two rows of three sequences. With `rows`, the gradient is sparse.
  Vector Update(const Vector &values, const std::vector<int32> &rows = {}) {
    optimizer.Update(updates++, 0.1f, [&](Gradients &gradients, bool /*again*/) {
      Gradient &gradient = gradients[0][0];
      CHECK(ValuesOf(ToHost(gradient.value)) == Vector{0, 0});
      Upload(MatrixOf(1, values), gradient.value);
      gradient.sparse = !rows.empty();
      gradient.rows = rows;
      return Optimizer::Totals{2, 3};
    });
    return ValuesOf(ToHost(nnet.GetComponent(0).Parameters()[0]));
  }

  Nnet nnet;
  Optimizer optimizer;
  int32 updates = 0;
};

constexpr const char *kLinear = "LinearComponent input-dim=1 output-dim=2 ";

void CheckNear(const Vector &got, const Vector &expected) {
  CHECK_THAT(got, Catch::Matchers::Approx(expected).margin(1e-5));
}

TEST_CASE("Relative rates follow the size of a component's weights", "[train]") {
  Nnet nnet = NnetFromConfig("input-node name=input dim=1\n" + Layer("a", kLinear, "input") +
                             "output-node name=output input=a");
  const CuView weights = nnet.GetComponent(0).Parameters()[0];
  Upload(MatrixOf(1, {1, 7}), weights);  // Their root mean square is 5.
  Optimizer(nnet, {0}, {.relative_rates = true}).Update(0, 0.1f, [](Gradients &gradients, bool) {
    Upload(MatrixOf(1, {6, -8}), gradients[0][0].value);
    return Optimizer::Totals{2, 3};
  });
  CheckNear(ValuesOf(ToHost(weights)), {1.5f, 6.5f});
}

TEST_CASE("The optimisers follow their formulas", "[train]") {
  OnEachBackend([] {
    OneLayer sgd(kLinear, Method::kSgd);
    CheckNear(sgd.Update({6, -8}), {1.3f, 0.6f});
    CheckNear(sgd.Update({2, 0}), {1.55f, 0.4f});
    OneLayer adam(kLinear, Method::kAdam);
    CheckNear(adam.Update({6, -8}), {1.1f, 0.9f});
    CheckNear(adam.Update({6, 8}), {1.2f, 0.9f + 0.1f / 3});
  });
}

TEST_CASE("A component's options shape its step", "[train]") {
  const auto step = [](const std::string &options) {
    return OneLayer(kLinear + options, Method::kSgd).Update({6, -8});
  };
  CheckNear(step("learning-rate-factor=2"), {1.6f, 0.2f});
  CheckNear(step("max-change=0.05"), {1.03f, 0.96f});
  CheckNear(step("l2-regularize=0.5"), {1.2f, 0.5f});
  const OneLayer frozen(std::string(kLinear) + "learning-rate-factor=0", Method::kSgd);
  CHECK_FALSE(frozen.optimizer.TrainsAnything());
  // The change (0.2, -0.5), of which the decay is a part, has the length 0.5385.
  CheckNear(step("l2-regularize=0.5 max-change=0.05385165"), {1.02f, 0.95f});
}

TEST_CASE("Kaldi's update follows its formulas", "[train]") {
  const std::string plain =
      "TdnnComponent input-dim=1 output-dim=2 time-offsets=0 use-bias=false "
      "use-natural-gradient=false ";
  OnEachBackend([&] {
    OneLayer momentum(plain, Method::kNatural);
    CheckNear(momentum.Update({6, -8}), {1.3f, 0.6f});
    CheckNear(momentum.Update({2, 0}), {1.55f, 0.4f});
    const auto step = [&](const std::string &more, OptimizerOptions options) {
      options.momentum = 0;
      return OneLayer(plain + more, Method::kNatural, options).Update({6, -8});
    };
    CheckNear(step("l2-regularize=0.5", {}), {1.3f, -0.1f});
    CheckNear(step("max-change=0.5", {.max_param_change = 0.25f}), {1.15f, 0.8f});
    CheckNear(step("learning-rate=0.5", {.stored_rates = true}), {1.3f, 0.6f});
    // Back by 0.5 and on by 1.5; the decay acts once, on the values (0.7, 1.4) in between.
    CheckNear(step("l2-regularize=0.5", {.backstitch_scale = 0.5f}), {1.39f, -0.22f});
  });
}

TEST_CASE("A step that is not finite is left out, and reported", "[train]") {
  OnEachBackend([] {
    OneLayer layer(kLinear, Method::kSgd);
    CheckNear(layer.Update({0, 0}), {1, 1});
    layer.optimizer.CheckUpdates();
    CheckNear(layer.Update({NAN, 2}), {1, 1});
    CheckNear(layer.Update({6, -8}), {1.3f, 0.6f});
    CHECK(layer.optimizer.NumFailedUpdates() == 1);
    CHECK_THROWS_WITH(layer.optimizer.CheckUpdates(),
                      Catch::Contains("update 2 of the run: the change of \"a\""));
  });
}

TEST_CASE("A table's update touches only the rows that were used", "[train]") {
  OnEachBackend([] {
    OneLayer table("GatherComponent mode=table num-rows=2 dim=1 l2-regularize=0.5", Method::kSgd);
    CheckNear(table.Update({0, 4}, {1, 1}), {1, 1.1f});
    CheckNear(table.Update({2, 0}, {0}), {1, 1.1f});
  });
}

TEST_CASE("The orthonormal constraint converges from afar", "[train]") {
  const BaseFloat scale = GENERATE(-1.0f, 0.5f);
  const bool tall = GENERATE(false, true);
  RandomEngine random(0);
  CuMatrix matrix(Gaussian(tall ? 20 : 6, tall ? 6 : 20, random));
  for (int32 i = 0; i < 60; ++i) MoveTowardsOrthonormal(scale, matrix);
  CuMatrix gram(6, 6);
  cu::Run(
      cu::MatMul{.a = matrix, .transpose_a = tall, .b = matrix, .transpose_b = !tall, .out = gram});
  const Matrix got = ToHost(gram);
  Matrix expected(6, 6);
  for (int32 i = 0; i < 6; ++i) expected(i, i) = scale < 0 ? got(0, 0) : scale * scale;
  CHECK(got(0, 0) > 0.2);
  CHECK(Distance(got, expected) < 1e-4);
}

TEST_CASE("Objectives give Kaldi's losses and derivatives", "[train]") {
  OnEachBackend([] {
    const auto compute = [](Objective objective, Posterior classes, Matrix dense) {
      auto rows = std::make_unique<RowTarget>();
      rows->classes = std::move(classes);
      rows->dense = std::move(dense);
      const std::unique_ptr<Target> target = std::move(rows);
      const Value output(CuMatrix(MatrixOf(2, {-1, -2, -3, -0.5})));
      return ComputeRowLoss(objective, {{output}, {&target, 1}, true});
    };
    const auto linear = compute(Objective::kLinear, {{{0, 2}}, {{0, 0.75f}, {1, 0.25f}}}, {});
    CHECK(linear.score.loss == 2 + 2.25 + 0.125);
    CHECK(linear.score.Accuracy() == 2.0 / 3);
    CHECK(ValuesOf(ToHost(linear.derivs[0].view)) == Vector{2, 0, 0.75, 0.25});
    const auto quadratic = compute(Objective::kQuadratic, {}, MatrixOf(2, {0, 1, -3, 0.5}));
    CHECK(quadratic.score.MeanLoss() == (1 + 9 + 1) / 4.0);
    CHECK(ValuesOf(ToHost(quadratic.derivs[0].view)) == Vector{1, 3, 0, 1});
  });
}

TEST_CASE("The learning rate warms up, and then falls to its last value", "[train]") {
  const auto rate = [](Schedule schedule, int64 step) {
    return LearningRate({.learning_rate = 1, .final_learning_rate = 0.01f, .schedule = schedule},
                        step, 100);
  };
  CHECK(rate(Schedule::kCosine, 2) == 0.5);
  CHECK(rate(Schedule::kCosine, 5) == 1);
  CHECK(rate(Schedule::kCosine, 52) == Approx(0.505));
  CHECK(rate(Schedule::kExponential, 52) == Approx(0.1));
  CHECK(rate(Schedule::kExponential, 99) == Approx(0.01));
  CHECK(rate(Schedule::kConstant, 99) == 1);
}

}  // namespace
}  // namespace nnetkit::test
