// Whole networks, on utterances of 1050 frames.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cudamatrix/device.h"
#include "nnet/compute/optimize.h"
#include "nnet/inference/frame-outputs.h"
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

/// Streams in their steady state, beside one whole utterance. The two are timed in turns.
std::string Streamed(const PreparedModel &model, int32 count, int32 piece) {
  const Matrix features = ToHost(RandomMatrix(kFrames, model.InputDim()));
  const Vector ivector(model.IvectorDim());
  const Matrix ivectors(ivector.empty() ? 0 : 1, model.IvectorDim());
  std::vector<Stream> streams;
  std::vector<Stream::Piece> pieces(count);
  for (int32 n = 0; n < count; ++n) streams.emplace_back(model, ivector);
  for (int32 n = 0; n < count; ++n) pieces[n] = {&streams[n], features.View().RowRange(n, piece)};
  const auto advance = [&] { Stream::AcceptAll(pieces); };
  for (int32 t = 0; t < kFramesToSettle; t += piece) advance();
  std::array<std::pair<double, double>, 5> rounds;
  for (auto &[share, rate] : rounds) {
    rate = count * piece / Seconds(advance);
    share = rate / kFrames * Seconds([&] { model.Compute(features, ivectors); });
  }
  std::ranges::sort(rounds);
  const auto [share, rate] = rounds[rounds.size() / 2];
  return fmt::format("{:10.0f} frames/s {:4.0f}% of whole utterances", rate, 100 * share);
}

void StreamRows(Table &table, std::string_view name, int32 piece, const auto &prepare) {
  for (const auto &shape : {std::pair{1, piece}, {64, piece}, {64, 9}}) {
    table.Row(fmt::format("{}, {} in pieces of {}", name, shape.first, shape.second),
              [&] { return Streamed(prepare(), shape.first, shape.second); });
  }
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
    StreamRows(streams, network.name, 21, [&] {
      return PreparedModel::FromModel({test::NnetFromConfig(network.config)}, network.options);
    });
  }
  Table training(fmt::format("training step, {} chunks of {} frames", chunks, kTrainingFrames));
  for (const Network &network : {networks[0], networks[2]}) {
    training.Row(network.name, [&] {
      return TrainingStep(network, features.View().RowRange(0, kTrainingFrames), chunks);
    });
  }
}

void AcousticModel(const std::string &rxfilename) {
  constexpr int32 kRecognizersBlock = 24;
  Table streams("live streams");
  StreamRows(streams, "the model", kRecognizersBlock,
             [&] { return PreparedModel(rxfilename, {.frame_subsampling_factor = 3}); });
}

}  // namespace nnetkit::bench
