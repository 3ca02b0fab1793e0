#include "nnet/train/evaluate.h"

#include <numeric>

#include "cudamatrix/kernels.h"
#include "nnet/compute/batcher.h"

namespace nnetkit {
namespace {

constexpr int64 kBatchFrames = 4096;

}  // namespace

int64 CountFrames(std::span<const Example> examples) {
  int64 frames = 0;
  for (const Example &example : examples) frames += example.frames.Size();
  return frames;
}

void Report(std::span<const Example> examples, ProgressListener *listener) {
  const auto is_first = [](const Example &example) { return example.frames.begin == 0; };
  if (listener != nullptr)
    listener->Add(CountFrames(examples), std::ranges::count_if(examples, is_first));
}

void ForEachBatch(const Graph &graph, const ExampleSource &source,
                  std::span<const Example> examples, bool with_targets, const BatchVisitor &visit,
                  ProgressListener *progress) {
  Runner runner(graph);
  const auto frames_of = [](const Example &example) { return example.frames.Size(); };
  for (const IndexRange range : CutBatches(examples, kBatchFrames, frames_of)) {
    const std::span batch = examples.subspan(range.begin, range.Size());
    const LoadedExamples loaded = source.Load(batch, with_targets);
    source.NamingUtterances(batch, [&] { visit(batch, loaded, runner.Forward(loaded.pieces)); });
    Report(batch, progress);
  }
}

Score Evaluate(const Graph &graph, const ExampleSource &source, std::span<const Example> examples,
               Confusion *confusion, ProgressListener *progress) {
  Score score;
  const auto add = [&](auto, const LoadedExamples &loaded, std::vector<Value> outputs) {
    score += source.GetLoss().Compute({std::move(outputs), loaded.targets, false, confusion}).score;
  };
  ForEachBatch(graph, source, examples, true, add, progress);
  return score;
}

Vector MeanPosterior(const Graph &graph, const ExampleSource &source,
                     std::span<const Example> examples, const Cluster &cluster) {
  const int32 dim = graph.Output().dim;
  CuVector sums((Vector(dim)));
  ForEachBatch(graph, source, examples, false,
               [&](auto, const auto &, const std::vector<Value> &outputs) {
                 CuMatrix posteriors(outputs[0].view.rows, dim, Init::kUndefined);
                 cu::Run(cu::Softmax{false, outputs[0].view, posteriors});
                 cu::Run(cu::ChannelSums{.layout = {dim}, .a = posteriors, .beta = 1, .sum = sums});
               });
  Vector mean = sums.ToHost();
  cluster.Sum(mean);
  const double total = std::accumulate(mean.begin(), mean.end(), 0.0);
  // The floor keeps the log of an unseen class finite.
  for (BaseFloat &value : mean) value = static_cast<BaseFloat>(std::max(value / total, 1e-20));
  return mean;
}

}  // namespace nnetkit
