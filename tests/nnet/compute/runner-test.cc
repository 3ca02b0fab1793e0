#include <catch2/catch.hpp>

#include "matrix/error.h"
#include "nnet/compute/optimize.h"
#include "tests/nnet/component-runner.h"
#include "tests/nnet/networks.h"

namespace nnetkit::test {
namespace {

Nnet TwoHeads() {
  return NnetFromConfig(
      "input-node name=sound dim=3\n" +
      Layer("shared", "TdnnComponent input-dim=3 output-dim=4 time-offsets=-1,1", "sound") +
      Layer("a", "AffineComponent input-dim=4 output-dim=2", "Offset(shared, -2)") +
      Layer("b", "AffineComponent input-dim=4 output-dim=5", "Offset(shared, 3)") +
      Layer("pool", "ReduceComponent op=sum dim=4 axes=time", "shared") +
      "output-node name=first input=a\noutput-node name=second input=b");
}

TEST_CASE("Two outputs share one pass, and their gradients add up", "[runner]") {
  Nnet nnet = TwoHeads();
  RandomEngine random(0);
  const Matrix features = Gaussian(9, 3, random);
  const Matrix derivs[] = {Gaussian(9, 2, random), Gaussian(9, 5, random)};
  const Graph both = TrainingGraph(nnet, {{"first", "second"}, "sound"});
  CHECK(both.NumSteps() == 6);
  const Piece piece = PieceWithContext(both, features, 0, 9);
  Runner runner(both, {.backward = true});
  const std::vector<Value> outputs = runner.Forward({&piece, 1});
  Gradients gradients = ZeroGradients(nnet);
  runner.Backward({Value(CuMatrix(derivs[0])), Value(CuMatrix(derivs[1]))}, gradients);

  Vector sum(24);
  for (int32 n = 0; n < 2; ++n) {
    const Graph one = TrainingGraph(nnet, {{both.Output(n).name}, "sound"});
    const Results alone = RunPieces(nnet, one, {&piece, 1}, &derivs[n]);
    CHECK(Distance(ToHost(outputs[n].view), alone.output) < 1e-6);
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += alone.gradients[0].View().data[i];
  }
  CHECK(Distance(ValuesOf(ToHost(gradients[0][0].value)), sum) < 1e-5);
  CHECK_THROWS_WITH(BuildGraph(nnet, {{"first", "pool"}, "sound"}),
                    Catch::Contains("numbers of rows"));
}

TEST_CASE("Shapes that repeat are planned once", "[runner]") {
  const Nnet nnet = TwoHeads();
  const Graph graph = BuildGraph(nnet, {{"first"}, "sound"});
  const Matrix features(20, 3);
  Runner runner(graph);
  for (const int32 length : {5, 7, 5, 7, 5}) {
    const Piece piece = PieceWithContext(graph, features, 4, length);
    CHECK(runner.Forward({&piece, 1})[0].view.rows == length);
  }
  CHECK(runner.NumPlansMade() == 2);
}

TEST_CASE("Frames are cut at multiples of the period", "[runner]") {
  using Cuts = std::vector<IndexRange>;
  CHECK(CutFrames(10, 4) == Cuts{{0, 4}, {4, 8}, {8, 10}});
  CHECK(CutFrames(13, 12, 3, true) == Cuts{{0, 6}, {6, 13}});
  CHECK(CutFrames(0, 4) == Cuts{{0, 0}});
}

}  // namespace
}  // namespace nnetkit::test
