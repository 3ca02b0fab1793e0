// Whole networks, on utterances of 1050 frames.

#include <fmt/format.h>

#include "cudamatrix/device.h"
#include "nnet/compute/optimize.h"
#include "nnet/inference/frame-outputs.h"
#include "nnet/inference/stream-state.h"
#include "nnet/train/optimizer.h"
#include "tests/bench/bench.h"
#include "tests/bench/configs.h"
#include "tests/nnet/networks.h"

namespace nnetkit::bench {
namespace {

constexpr int32 kFrames = 1050;
constexpr int32 kFeatureDim = 40;
constexpr int32 kFramesToSettle = 126;
constexpr int32 kTrainingFrames = 150;

std::string Rate(int64 frames, const Work &work) {
  return fmt::format("{:10.0f} frames/s", static_cast<double>(frames) / Seconds(work));
}

std::vector<Piece> Copies(const Network &network, const Graph &graph, ConstMatrixView features,
                          int32 count) {
  const int32 factor = network.options.frame_subsampling_factor;
  return std::vector(count, network.pools
                                ? PooledPiece(graph, features, 1)
                                : PieceWithContext(graph, features, 0, features.rows, factor));
}

/// One minibatch that is planned already, with its data on the device.
std::string Forward(const Network &network, ConstMatrixView features, int32 count) {
  const Engine engine({test::NnetFromConfig(network.config)}, network.options);
  const Graph &graph = engine.GetGraph();
  const Minibatch batch(graph, Copies(network, graph, features, count));
  Runner runner(graph);
  return Rate(int64{count} * features.rows, [&] { runner.Forward(batch); });
}

/// A GPU's batch: 49 utterances, each of another length. `knows_lengths` is the steady state.
std::string Planning(const Network &network, ConstMatrixView features, bool knows_lengths) {
  const Engine engine({test::NnetFromConfig(network.config)}, network.options);
  const Graph &graph = engine.GetGraph();
  std::vector<Piece> pieces(49);
  for (int32 n = 0; n < std::ssize(pieces); ++n)
    pieces[n] = Copies(network, graph, features.RowRange(0, features.rows - 2 * n), 1)[0];
  const Minibatch batch(graph, pieces);
  Planner planner(graph, false);
  return fmt::format("{:10.2f} ms", 1e3 * Seconds([&] {
                                      Planner fresh(graph, false);
                                      (knows_lengths ? planner : fresh).Make(batch.shapes);
                                    }));
}

/// From host to host, with Kaldi's chunks and the planning.
std::string Chunked(const Network &network, ConstMatrixView features, int32 count) {
  const Engine engine({test::NnetFromConfig(network.config)}, network.options);
  const std::vector<UtteranceView> utterances(count, {features});
  return Rate(int64{count} * features.rows, [&] { ComputeFrameOutputs(engine, utterances); });
}

/// In their steady state.
std::string Streamed(const Network &network, ConstMatrixView features, int32 count, int32 piece) {
  const auto engine =
      std::make_shared<Engine>(Model{test::NnetFromConfig(network.config)}, network.options);
  std::vector<StreamState> streams(count, StreamState(engine, {}));
  std::vector<StreamState::Arrival> arrivals(count);
  for (int32 n = 0; n < count; ++n) arrivals[n] = {&streams[n], features.RowRange(n, piece)};
  const auto advance = [&] { StreamState::Advance(arrivals); };
  for (int32 t = 0; t < kFramesToSettle; t += piece) advance();
  return Rate(int64{count} * piece, advance);
}

/// Forward, backward and an SGD update, for the loss sum(output^2) / 2.
std::string TrainingStep(const Network &network, ConstMatrixView features, int32 count) {
  Nnet nnet = test::NnetFromConfig(network.config);
  const Graph graph = TrainingGraph(nnet);
  Optimizer optimizer(nnet, ComponentsOf(graph), {OptimizerOptions::Method::kSgd});
  Runner runner(graph, {.training = true, .backward = true});
  const Minibatch batch(graph, Copies(network, graph, features, count));
  const std::vector<uint64> seeds(count);
  int32 step = 0;
  return Rate(int64{count} * features.rows, [&] {
    optimizer.Update(step++, -1e-12f, [&](Gradients &gradients, bool /*again*/) {
      runner.Backward(runner.Forward(batch, seeds), gradients);
      return Optimizer::Totals{1, count};
    });
  });
}

}  // namespace

void Networks() {
  const Matrix features = ToHost(RandomMatrix(kFrames, kFeatureDim));
  const int32 count = UsingGpu() ? 128 : 2;
  const int32 chunks = UsingGpu() ? 128 : 16;
  const std::vector<Network> networks = AllNetworks();
  Table forward(fmt::format("networks, {} utterances of {} frames", count, kFrames));
  for (const Network &network : networks) {
    forward.Row(network.name, [&] {
      return network.options.extra_left_context > 0 ? Chunked(network, features, count)
                                                    : Forward(network, features, count);
    });
  }
  Table planning("planning a batch of tdnnf-small");
  planning.Row("new lengths", [&] { return Planning(networks[0], features, false); });
  planning.Row("lengths seen before", [&] { return Planning(networks[0], features, true); });
  Table streams("live streams");
  for (const Network &network : {networks[0], networks[1]}) {
    for (const auto &shape : {std::pair{1, 21}, {64, 21}, {64, 9}}) {
      streams.Row(fmt::format("{}, {} in pieces of {}", network.name, shape.first, shape.second),
                  [&] { return Streamed(network, features, shape.first, shape.second); });
    }
  }
  Table training(fmt::format("training step, {} chunks of {} frames", chunks, kTrainingFrames));
  for (const Network &network : {networks[0], networks[2]}) {
    training.Row(network.name, [&] {
      return TrainingStep(network, features.View().RowRange(0, kTrainingFrames), chunks);
    });
  }
}

}  // namespace nnetkit::bench
