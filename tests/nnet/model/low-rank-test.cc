#include <catch2/catch.hpp>
#include <cmath>

#include "matrix/io/input.h"
#include "nnet/model/edits.h"

namespace nnetkit {
namespace {

using Catch::Contains;

constexpr int32 kRows = 6;
constexpr int32 kCols = 8;

/// Weights with the singular values 6, 5, ..., 1, of which the first `rank` are kept.
Matrix Weights(int32 rank) {
  // An element of the reflection in the plane normal to (1, ..., 1), which is orthogonal.
  const auto reflection = [](int32 i, int32 j, BaseFloat n) { return (i == j ? 1 : 0) - 2 / n; };
  Matrix weights(kRows, kCols);
  for (int32 k = 0; k < rank; ++k) {
    for (int32 r = 0; r < kRows; ++r) {
      for (int32 c = 0; c < kCols; ++c) {
        weights(r, c) +=
            reflection(r, k, kRows) * static_cast<BaseFloat>(kRows - k) * reflection(c, k, kCols);
      }
    }
  }
  return weights;
}

Nnet Network(const std::string &more = "") {
  Input config = Input::FromBytes(
      "input-node name=input dim=8\n"
      "component name=c type=AffineComponent input-dim=8 output-dim=6 max-change=0.5 "
      "orthonormal-constraint=1\n"
      "component-node name=n component=c input=input\n"
      "output-node name=output input=Offset(n, 1)\n" +
      more);
  RandomEngine random;
  Nnet nnet;
  nnet.ApplyConfig(config, random);
  Upload(Weights(kRows), nnet.GetComponent(0).Parameters()[0]);
  return nnet;
}

Matrix Parameter(Nnet &nnet, int32 component, int32 index) {
  return Matrix(HostMirror(nnet.GetComponent(component).Parameters()[index]).View());
}

void CheckNear(const Matrix &actual, const Matrix &expected) {
  for (int32 r = 0; r < expected.NumRows(); ++r) {
    for (int32 c = 0; c < expected.NumCols(); ++c)
      REQUIRE(actual(r, c) == Approx(expected(r, c)).margin(1e-4));
  }
}

/// 0 if the edit leaves the component whole.
int32 Bottleneck(const std::string &options) {
  Nnet nnet = Network();
  ApplyEdit("apply-svd name=c " + options, nnet);
  return nnet.NumComponents() == 1 ? 0 : nnet.GetComponent(0).OutputDim();
}

TEST_CASE("reduce-rank keeps the largest singular values") {
  const int32 rank = GENERATE(1, 4, kRows);
  Nnet nnet = Network();
  ApplyEdit("reduce-rank name=* rank=" + std::to_string(rank), nnet);
  CheckNear(Parameter(nnet, 0, 0), Weights(rank));
}

TEST_CASE("apply-svd splits a component and its nodes in two") {
  Nnet nnet = Network();
  const Matrix bias = Parameter(nnet, 0, 1);
  ApplyEdit("apply-svd name=* bottleneck-dim=2", nnet);
  CHECK(ToString(nnet.GetNode("n_a")) == "component-node name=n_a component=c_a input=input");
  CHECK(ToString(nnet.GetNode("n_b")) == "component-node name=n_b component=c_b input=n_a");
  CHECK(ToString(nnet.GetNode("output").input) == "Offset(n_b, 1)");
  REQUIRE(nnet.NumComponents() == 2);
  CHECK(nnet.GetComponent(0).GetUpdateOptions()->max_change == 0.5f);
  CHECK(nnet.GetComponent(1).GetUpdateOptions()->orthonormal_constraint == 0);

  const Matrix first = Parameter(nnet, 0, 0);
  const Matrix second = Parameter(nnet, 1, 0);
  Matrix product(kRows, kCols);
  for (int32 r = 0; r < kRows; ++r) {
    for (int32 c = 0; c < kCols; ++c)
      product(r, c) = second(r, 0) * first(0, c) + second(r, 1) * first(1, c);
  }
  CheckNear(product, Weights(2));
  CheckNear(Parameter(nnet, 1, 1), bias);
}

TEST_CASE("apply-svd's thresholds choose the rank") {
  // The energies add up to 36, 61, 77, 86, 90 and 91. Each rank costs 14 of the 48 weights.
  CHECK(Bottleneck("energy-threshold=0.39") == 1);
  CHECK(Bottleneck("energy-threshold=0.7 bottleneck-dim=1") == 3);
  CHECK(Bottleneck("bottleneck-dim=4") == 0);
  CHECK(Bottleneck("bottleneck-dim=2 shrinkage-threshold=0.5") == 0);
  CHECK(Bottleneck("energy-threshold=1 shrinkage-threshold=2") == 6);
  CHECK(Bottleneck("bottleneck-dim=6 shrinkage-threshold=2") == 0);
}

TEST_CASE("the low-rank edits refuse what makes no sense") {
  CHECK_THROWS_WITH(Bottleneck(""), Contains("bottleneck-dim or energy-threshold"));
  CHECK_THROWS_WITH(Bottleneck("energy-threshold=1.5"), Contains("between 0 and 1"));
  Nnet nnet = Network(
      "component name=c_a type=TanhComponent dim=8\n"
      "component-node name=other component=c_a input=input\n");
  CHECK_THROWS_WITH(ApplyEdit("apply-svd name=c bottleneck-dim=2", nnet), Contains("\"c_a\""));
  CHECK_THROWS_WITH(ApplyEdit("reduce-rank name=c rank=0", nnet), Contains("positive"));
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    if (nnet.ComponentName(c) == "c") nnet.GetComponent(c).Scale(NAN);
  }
  CHECK_THROWS_WITH(ApplyEdit("reduce-rank name=c rank=2", nnet), Contains("finite"));
}

}  // namespace
}  // namespace nnetkit
