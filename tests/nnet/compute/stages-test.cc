// Reduce, Gather and LengthsPad, composed with Kaldi's components.

#include <catch2/catch.hpp>

#include <numeric>

#include "nnet/compute/optimize.h"
#include "tests/backends.h"
#include "tests/nnet/component-runner.h"
#include "tests/nnet/networks.h"

namespace nnetkit::test {
namespace {

std::string Tdnn(const std::string &name, const std::string &input) {
  return Layer(name + ".affine", "TdnnComponent input-dim=3 output-dim=3 time-offsets=-1,0,2",
               input) +
         Layer(name + ".tanh", "TanhComponent dim=3", name + ".affine") +
         Layer(name, "BatchNormComponent dim=3", name + ".tanh");
}

std::string Pool(const std::string &name, const std::string &op, const std::string &input) {
  return Layer(name, "ReduceComponent dim=3 axes=time op=" + op, input);
}

const std::map<std::string, std::string> &Compositions() {
  static const std::map<std::string, std::string> kLayers = {
      {"mean and stddev pooling",
       Tdnn("a", "input") + Tdnn("b", "a") + Pool("mean", "mean", "b") +
           Pool("stddev", "stddev", "b") +
           Layer("scores", "AffineComponent input-dim=6 output-dim=4", "Append(mean, stddev)") +
           Layer("last", "LogSoftmaxComponent dim=4", "scores")},
      {"attention pooling", Tdnn("a", "input") +
                                Layer("score", "LinearComponent input-dim=3 output-dim=1", "a") +
                                Pool("last", "softmax-weighted-sum", "Append(a, score)")},
      {"embedding",
       Layer("table", "GatherComponent mode=table num-rows=5 dim=1 num-indices=3", "input") +
           Pool("last", "mean", "table")},
      {"pad, TDNN and max",
       Layer("pad", "LengthsPadComponent dim=3 target-length=9 mode=linear-ramp side=both",
             "input") +
           Tdnn("a", "pad") + Pool("last", "max", "a")},
      {"broadcast", Tdnn("a", "input") + Pool("mean", "mean", "a") +
                        Tdnn("last", "Sum(a, Scale(-1, ReplaceIndex(mean, t, 0)))")},
      {"chosen frames, then a loop",
       Layer("ends", "GatherComponent mode=time dim=3 indices=0,-1,1", "input") +
           Layer("last", "AffineComponent input-dim=6 output-dim=3",
                 "Append(ends, IfDefined(Offset(last, -1)))")},
  };
  return kLayers;
}

struct Batch {
  Batch(const std::string &name, const std::string &layers)
      : nnet(NnetFromConfig("input-node name=input dim=3\n" + layers +
                            "output-node name=output input=last")),
        graph(TrainingGraph(nnet)),
        takes_indices(name == "embedding"),
        features(Gaussian(14, 3, random)) {
    for (int32 i = 0; takes_indices && i < features.View().Size(); ++i)
      features.View().data[i] = static_cast<BaseFloat>(random() % 5);
    int32 row = 0;
    for (const int32 length : {5, 2, 7}) {
      pieces.push_back(PieceWithContext(graph, features.View().RowRange(row, length), 0, length));
      row += length;
    }
  }

  RandomEngine random;
  Nnet nnet;
  Graph graph;
  bool takes_indices;
  Matrix features;
  std::vector<Piece> pieces;
};

double Dot(ConstMatrixView a, ConstMatrixView b) {
  return std::inner_product(a.data, a.data + a.Size(), b.data, 0.0);
}

/// Moves `values` both ways along a random direction, and compares the change with `deriv`.
void CheckSlope(Batch &batch, Matrix &values, const Matrix &deriv,
                const std::function<double()> &objective) {
  constexpr BaseFloat kStep = 1e-3f;
  const Matrix direction = Gaussian(values.NumRows(), values.NumCols(), batch.random);
  const auto move = [&](BaseFloat steps) {
    for (int64 i = 0; i < values.View().Size(); ++i)
      values.View().data[i] += steps * kStep * direction.View().data[i];
    return objective();
  };
  const double above = move(1);
  const double below = move(-2);
  move(1);
  CHECK((above - below) / (2 * kStep) == Approx(Dot(direction, deriv)).epsilon(0.02).margin(0.005));
}

TEST_CASE("Stages have the derivatives of their results", "[stages]") {
  const bool training = GENERATE(false, true);
  for (const auto &composition : Compositions()) {
    CAPTURE(composition.first, training);
    Batch batch(composition.first, composition.second);
    const auto forward = [&] {
      return RunPieces(batch.nnet, batch.graph, batch.pieces, nullptr, training).output;
    };
    const Matrix output = forward();
    const Matrix weights = Gaussian(output.NumRows(), output.NumCols(), batch.random);
    const Results results = RunPieces(batch.nnet, batch.graph, batch.pieces, &weights, training);
    if (!batch.takes_indices)
      CheckSlope(batch, batch.features, results.features_deriv,
                 [&] { return Dot(forward(), weights); });
    auto gradient = results.gradients.begin();
    for (int32 c = 0; c < batch.nnet.NumComponents(); ++c) {
      for (const CuView parameters : batch.nnet.GetComponent(c).Parameters()) {
        Matrix values = ToHost(parameters);
        CheckSlope(batch, values, *gradient++, [&] {
          Upload(values, parameters);
          return Dot(forward(), weights);
        });
      }
    }
  }
}

TEST_CASE("In test mode an utterance's output ignores its neighbours", "[stages]") {
  OnEachBackend([] {
    for (const auto &[name, layers] : Compositions()) {
      INFO(name);
      Batch batch(name, layers);
      Graph optimized = BuildGraph(batch.nnet);
      OptimizeForInference(optimized);
      const Matrix together = RunPieces(batch.nnet, optimized, batch.pieces).output;
      int32 row = 0;
      for (const Piece &piece : batch.pieces) {
        const Matrix alone = RunPieces(batch.nnet, batch.graph, {&piece, 1}).output;
        CHECK(Distance(alone, together.View().RowRange(row, piece.outputs.count)) < 1e-5);
        row += piece.outputs.count;
      }
    }
  });
}

TEST_CASE("A stage reads no context, and a later one repeats its own edges", "[stages]") {
  Nnet nnet =
      NnetFromConfig("input-node name=input dim=1\n" +
                     Layer("pad", "LengthsPadComponent dim=1 target-length=4 padding-value=9",
                           "Offset(input, 1)") +
                     "output-node name=output input=Append(Offset(pad, -1), Offset(pad, 2))");
  const Graph graph = BuildGraph(nnet);
  const Matrix features = MatrixOf(1, {1, 2, 3});
  const std::array pieces = {PieceWithContext(graph, features, 0, 3),
                             PieceWithContext(graph, {}, 0, 0)};
  CHECK(ValuesOf(RunPieces(nnet, graph, pieces).output) ==
        Vector{2, 3, 2, 9, 3, 9, 3, 9, 9, 9, 9, 9, 9, 9, 9, 9});
}

}  // namespace
}  // namespace nnetkit::test
