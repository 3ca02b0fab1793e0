// Components against values worked out by hand, or by a plain loop.

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <numeric>

#include "tests/nnet/component-runner.h"

namespace nnetkit::test {
namespace {

using Catch::Contains;
using Lengths = std::vector<int32>;

Vector Forward(Component &component, const Lengths &lengths, const Vector &in,
               bool training = false) {
  ComponentRun run(component, lengths, training);
  const Matrix out =
      run.Forward(ConstMatrixView{in.data(), run.InputRows(), run.InputCols(), run.InputCols()});
  if (training) run.StoreStats();
  return ValuesOf(out);
}

Vector Forward(const std::string &config, const Lengths &lengths, const Vector &in,
               bool training = false) {
  return Forward(*ComponentFromConfig(config), lengths, in, training);
}

auto Near(const Vector &expected) { return Catch::Matchers::Approx(expected).margin(1e-5); }

Vector Wave(int64 size) {
  Vector values(size);
  for (int64 i = 0; i < size; ++i)
    values[i] = static_cast<float>(std::sin(0.7 * static_cast<double>(i * i % 1009)));
  return values;
}

double Mean(const Vector &values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

TEST_CASE("LengthsPad has numpy's modes") {
  const auto pad = [](const std::string &options, const Lengths &lengths = {3}) {
    return Forward("LengthsPadComponent dim=1 " + options, lengths, {1, 2, 3});
  };
  CHECK(pad("target-length=5 padding-value=-inf") == Vector{1, 2, 3, -INFINITY, -INFINITY});
  CHECK(pad("target-length=6 mode=edge side=both") == Vector{1, 1, 2, 3, 3, 3});
  CHECK(pad("target-length=9 mode=reflect") == Vector{1, 2, 3, 2, 1, 2, 3, 2, 1});
  CHECK(pad("target-length=3 mode=reflect", {1}) == Vector{1, 1, 1});
  CHECK(pad("target-length=9 mode=symmetric side=left") == Vector{1, 2, 3, 3, 2, 1, 1, 2, 3});
  CHECK(pad("target-length=7 mode=wrap side=left") == Vector{3, 1, 2, 3, 1, 2, 3});
  CHECK(pad("target-length=4 mode=mean padding-value=9", {0, 3}) == Vector{9, 9, 9, 9, 1, 2, 3, 2});
  CHECK_THAT(pad("target-length=8 mode=linear-ramp side=both padding-value=6"),
             Near({6, 3.5, 1, 2, 3, 4, 5, 6}));
  CHECK(pad("target-length=2 overflow=truncate side=left") == Vector{1, 2});
  CHECK_THROWS_MATCHES(
      pad("target-length=1", {1, 2}), SequenceError,
      Catch::Predicate<SequenceError>([](const auto &error) { return error.Sequence() == 1; }));
}

TEST_CASE("Reduce works over axes and time") {
  const auto reduce = [](const std::string &options, const Lengths &lengths) {
    return Forward("ReduceComponent " + options, lengths, {3, -4, 1, 0, 5, 8, 1, 2});
  };
  CHECK(reduce("op=sum shape=2,2 axes=0", {2}) == Vector{4, -4, 6, 10});
  CHECK(reduce("op=max shape=2,2 axes=-1,time", {0, 2}) == Vector{0, 0, 8, 2});
  CHECK(reduce("op=min dim=4 axes=0", {2}) == Vector{-4, 1});
  CHECK_THAT(reduce("op=mean dim=2 axes=time", {1, 2}), Near({3, -4, 3, 4}));
  CHECK_THAT(reduce("op=l1 dim=2 axes=0", {1}), Near({7}));
  CHECK_THAT(reduce("op=l2 dim=2 axes=0", {1}), Near({5}));
  CHECK_THAT(reduce("op=stddev dim=1 axes=time", {2, 1}), Near({3.5, 0}));
  CHECK_THAT(reduce("op=logsumexp dim=1 axes=time", {2}), Near({3.000911f}));
  CHECK_THAT(reduce("op=weighted-sum dim=1 axes=time", {3}), Near({28}));
  CHECK_THAT(reduce("op=softmax-weighted-sum dim=1 axes=time", {2}), Near({1.035972f}));
}

TEST_CASE("Gather picks by index, and refuses bad indices") {
  const auto gather = [](const std::string &options, const Vector &in, int32 frames = 1) {
    return Forward("GatherComponent " + options, {frames}, in);
  };
  CHECK(gather("mode=static shape=2,3 axis=1 indices=-1,0", {1, 2, 3, 4, 5, 6}) ==
        Vector{3, 1, 6, 4});
  CHECK(gather("mode=batch dim=2 num-indices=1", {1, 2, -1, 3, 4, 0}, 2) == Vector{2, 3});
  CHECK(gather("mode=ranges dim=3 lengths=2,1", {1, 2, 3, 1, 2, NAN, 0}) == Vector{2, 3, 0});
  CHECK(gather("mode=ranges dim=3 lengths=2 mismatch=zero", {1, 2, 3, 0, 3}) == Vector{0, 0});
  CHECK(gather("mode=time dim=1 indices=-1,0,1", {1, 2, 3}, 3) == Vector{3, 1, 2});

  for (const float index : {2.0f, -3.0f, 0.5f, NAN, INFINITY, 1e20f}) {
    CHECK_THROWS_AS(gather("mode=batch dim=2 num-indices=1", {1, 2, index}), SequenceError);
    CHECK_THROWS_AS(gather("mode=table num-rows=2 dim=1", {index}), SequenceError);
    CHECK_THROWS_AS(gather("mode=ranges dim=2 lengths=1", {1, 2, index, 1}), SequenceError);
    CHECK_THROWS_AS(gather("mode=ranges dim=2 lengths=1", {1, 2, 0, index}), SequenceError);
  }
  CHECK_THROWS_WITH(gather("mode=time dim=1 indices=-3", {1, 2}, 2), Contains("-3"));
}

TEST_CASE("A table's gradient lists the rows that were used") {
  const auto table = ComponentFromConfig("GatherComponent mode=table num-rows=4 dim=1");
  ComponentRun run(*table, {3});
  run.Forward(MatrixOf(1, {3, 1, -1}));
  run.Backward(MatrixOf(1, {1, 10, 100}));
  CHECK(run.gradient[0].sparse);
  CHECK(run.gradient[0].rows == std::vector<int32>{1, 3});
  CHECK(ValuesOf(ToHost(run.gradient[0].value)) == Vector{0, 10, 0, 101});
}

TEST_CASE("An 8-bit table is within half a step, at a byte a value") {
  const std::string config = "GatherComponent mode=table num-rows=20 dim=100";
  const Vector exact = Forward(config, {1}, {7}),
               coarse = Forward(config + " quantize=8bit", {1}, {7});
  const auto [least, most] = std::minmax_element(exact.begin(), exact.end());
  CHECK_THAT(coarse, Catch::Matchers::Approx(exact).margin((*most - *least) / 509));
  CHECK(ComponentBytes(*ComponentFromConfig(config + " quantize=8bit"), true).size() <
        20 * 108 + 200);
}

TEST_CASE("Normalize brings each block to its target") {
  CHECK_THAT(Forward("NormalizeComponent dim=4 block-dim=2 target-rms=2 add-log-stddev=true", {1},
                     {1, 7, -3, 3}),
             Near({0.4f, 2.8f, std::log(5.0f), -2, 2, std::log(3.0f)}));
}

TEST_CASE("BatchNorm pools all that it has seen, whatever the mean") {
  const auto norm =
      ComponentFromConfig("BatchNormComponent dim=2 block-dim=1 epsilon=1e-10 target-rms=2");
  CHECK(norm->LacksStats());
  CHECK_THAT(Forward(*norm, {1}, {1, 3}), Near({2, 6}));
  CHECK_THAT(Forward(*norm, {1}, {9993, 9999}, true), Near({-2, 2}));
  const auto other = ComponentFromConfig("BatchNormComponent dim=2 block-dim=1");
  Forward(*other, {1}, {10001, 10007}, true);
  const auto sum = norm->Copy();
  sum->Add(1, *other);
  Forward(*norm, {1}, {10001, 10007}, true);
  CHECK_THAT(Forward(*norm, {1}, {10005, 9990}), Near({2, -4}));
  CHECK(ComponentBytes(*sum, true) == ComponentBytes(*norm, true));
  norm->ZeroStats();
  CHECK(norm->LacksStats());
}

TEST_CASE("SpatialBN keeps running values, and after ZeroStats plain ones") {
  CHECK_THAT(Forward("SpatialBNComponent channels=2 spatial-dim=2", {1}, {0, 10, 30, 20}, true),
             Near({-1, 1, 1, -1}));
  CHECK_THAT(
      Forward("SpatialBNComponent channels=2 spatial-dim=2 order=NHWC", {1}, {0, 10, 30, 20}, true),
      Near({-1, -1, 1, 1}));

  const auto norm = ComponentFromConfig("SpatialBNComponent channels=1 momentum=0.75");
  const auto running = [](const std::string &mean, const std::string &variance) {
    return Contains("[ " + mean + " ]\n<RunningVar>  [ " + variance + " ]");
  };
  Forward(*norm, {2}, {2, 6}, true);
  CHECK_THAT(ComponentBytes(*norm, false), running("1", "2.75"));
  Forward(*norm, {1}, {5}, true);
  CHECK_THAT(ComponentBytes(*norm, false), running("2", "2.75"));
  norm->ZeroStats();
  Forward(*norm, {2}, {2, 6}, true);
  CHECK_THAT(ComponentBytes(*norm, false), running("4", "8"));
  Forward(*norm, {2}, {10, 10}, true);
  *norm->TestMode() = true;
  norm->ZeroStats();
  CHECK_THAT(Forward(*norm, {2}, {7, 7 + std::sqrt(44.0f / 3)}, true), Near({0, 1}));
}

/// Processes that take turns: each round's sums are right from the turn after it was first reached.
struct TakingTurns final : Peers {
  void Sum(std::span<double> values) const override {
    std::vector<std::vector<double>> &round = offers[next++];
    round[rank].assign(values.begin(), values.end());
    std::fill(values.begin(), values.end(), 0);
    for (const std::vector<double> &offer : round) {
      for (size_t i = 0; i < offer.size(); ++i) values[i] += offer[i];
    }
  }

  int32 rank = 0;
  mutable int32 next = 0;
  mutable std::vector<std::vector<std::vector<double>>> offers{2, {{}, {}, {}}};
};

TEST_CASE("Processes that split a minibatch normalise it as one would") {
  const auto norm = ComponentFromConfig("SpatialBNComponent channels=2 spatial-dim=3");
  const Matrix in = MatrixOf(6, Wave(42)), all_deriv = MatrixOf(6, Wave(48));
  const ConstMatrixView out_deriv = all_deriv.View().RowRange(1, 7);
  ComponentRun whole(*norm, {7}, true);
  const Matrix out = whole.Forward(in), in_deriv = whole.Backward(out_deriv);

  const IndexRange shares[] = {{0, 2}, {2, 2}, {2, 7}};
  TakingTurns peers;
  for (int32 turn = 0; turn < 9; ++turn) {
    peers.rank = turn % 3;
    peers.next = 0;
    const auto own = [share = shares[peers.rank]](ConstMatrixView all) {
      return all.RowRange(share.begin, share.Size());
    };
    ComponentRun run(*norm, {own(in).rows}, true);
    run.peers = &peers;
    const Matrix own_out = run.Forward(own(in)), own_deriv = run.Backward(own(out_deriv));
    if (turn < 6) continue;
    CHECK_THAT(ValuesOf(own_out), Near(ValuesOf(own(out))));
    CHECK_THAT(ValuesOf(own_deriv), Near(ValuesOf(own(in_deriv))));
  }
}

TEST_CASE("Fused statistics pooling equals its two steps") {
  const std::pair<const char *, const char *> cases[] = {
      {"", "input-dim=7 output-stddevs=true num-log-count-features=2 variance-floor=0.01"},
      {"", "input-dim=7"},
      {"include-variance=false", "input-dim=4 num-log-count-features=1"}};
  for (const auto &[extraction_options, pooling_options] : cases) {
    INFO(pooling_options);
    const auto extraction = ComponentFromConfig(
        std::string("StatisticsExtractionComponent input-dim=3 ") + extraction_options);
    const auto pooling = ComponentFromConfig(
        std::string("StatisticsPoolingComponent left-context=0 right-context=1 ") +
        pooling_options);
    const auto fused = extraction->FusedWith(*pooling);
    REQUIRE(fused);
    ComponentRun first(*extraction, Lengths(6, 1)), second(*pooling, {4, 2}), both(*fused, {4, 2});
    const Matrix in = MatrixOf(3, Wave(18)),
                 deriv = MatrixOf(fused->OutputDim(), Wave(int64{6} * fused->OutputDim()));
    CHECK_THAT(ValuesOf(both.Forward(in)), Near(ValuesOf(second.Forward(first.Forward(in)))));
    CHECK_THAT(ValuesOf(both.Backward(deriv)),
               Near(ValuesOf(first.Backward(second.Backward(deriv)))));
  }
}

TEST_CASE("Both ways of convolving match a plain loop, over several runs of frames") {
  constexpr int32 kHeight = 1201, kHeightOut = 601, kFrames = 130;
  for (const int32 depth : {7, 8}) {
    const auto convolution = ComponentFromConfig(
        "TimeHeightConvolutionComponent num-filters-out=1 height-in=1201 height-out=601 "
        "height-subsample-out=2 "
        "offsets=0,-1;0,1 num-filters-in=" +
        std::to_string(depth));
    const Vector weights = ValuesOf(ToHost(convolution->Parameters()[0]));
    const Matrix in = MatrixOf(kHeight * depth, Wave(int64{kFrames} * kHeight * depth));
    ComponentRun run(*convolution, {kFrames});
    const Matrix out = run.Forward(in), in_deriv = run.Backward(out);
    for (const int32 r : {0, kFrames - 1}) {
      Vector expected(kHeightOut), expected_deriv(in.NumCols());
      for (int32 h = 0; h < kHeightOut; ++h) {
        for (int32 i = 0; i < 2 * depth; ++i) {
          const int32 c = (2 * h - 1) * depth + i + (i < depth ? 0 : depth);
          if (c < 0 || c >= in.NumCols()) continue;
          expected[h] += weights[i] * in(r, c);
          expected_deriv[c] += weights[i] * out(r, h);
        }
      }
      CHECK(Distance(out.Row(r), expected) < 1e-5);
      CHECK(Distance(in_deriv.Row(r), expected_deriv) < 1e-5);
    }
  }
}

TEST_CASE("Masks have the right mean, and do not depend on batching") {
  const std::pair<const char *, double> cases[] = {
      {"DropoutComponent dim=4 dropout-proportion=0.3", 0.7},
      {"DropoutComponent dim=4 dropout-proportion=0.3 dropout-per-frame=true", 0.7},
      {"DropoutMaskComponent output-dim=2 dropout-proportion=0.3", 0.7},
      {"GeneralDropoutComponent dim=4 time-period=2 dropout-proportion=0.3", 1},
      {"GeneralDropoutComponent dim=4 time-period=1 dropout-proportion=0.3 continuous=true", 1},
      {"GeneralDropoutComponent dim=4 time-period=1 specaugment-max-proportion=0.5", 0.75},
      {"SpecAugmentTimeMaskComponent dim=4 zeroed-proportion=0.3 time-mask-max-frames=3", 0.7}};
  for (const auto &[config, mean] : cases) {
    INFO(config);
    const Vector ones(16000, 1), both = Forward(config, {3900, 100}, ones, true);
    CHECK(Mean(both) == Approx(mean).margin(0.03));
    CHECK(*std::min_element(both.begin(), both.end()) < 0.5);
    const Vector second = Forward(config, {0, 100}, ones, true);
    CHECK(std::equal(second.rbegin(), second.rend(), both.rbegin()));
  }
  const Vector shared =
      Forward("GeneralDropoutComponent dim=4 block-dim=2 continuous=true", {2}, Vector(8, 1), true);
  CHECK(shared[0] != shared[1]);
  CHECK(std::equal(shared.begin() + 2, shared.end(), shared.begin()));
}

TEST_CASE("Derivatives are clipped in training only") {
  const auto backward = [](const std::string &config, bool training) {
    const auto component = ComponentFromConfig(config + " dim=2");
    ComponentRun run(*component, {2}, training);
    run.Forward(Matrix(2, 2));
    return ValuesOf(run.Backward(MatrixOf(2, {-6, 8, 0, 1})));
  };
  const std::pair<const char *, Vector> cases[] = {
      {"NoOpComponent backprop-scale=2", {-12, 16, 0, 2}},
      {"ClipGradientComponent clipping-threshold=5", {-5, 5, 0, 1}},
      {"ClipGradientComponent clipping-threshold=5 norm-based-clipping=true", {-3, 4, 0, 1}},
      {"ClipGradientComponent clipping-threshold=0", {0, 0, 0, 0}},
      {"BackpropTruncationComponent clipping-threshold=5", {-3, 4, 0, 1}},
      {"BackpropTruncationComponent zeroing-threshold=5 zeroing-interval=1", {0, 0, 0, 1}}};
  for (const auto &[config, clipped] : cases) {
    CHECK_THAT(backward(config, true), Near(clipped));
    CHECK(backward(config, false) == Vector{-6, 8, 0, 1});
  }
}

}  // namespace
}  // namespace nnetkit::test
