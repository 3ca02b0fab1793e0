#include "nnet/train/evaluate.h"

namespace nnetkit {
namespace {

constexpr int64 kBatchFrames = 4096;

}  // namespace

int64 CountFrames(std::span<const Example> examples) {
  int64 frames = 0;
  for (const Example &example : examples) frames += example.frames.Size();
  return frames;
}

Score Evaluate(const Graph &graph, const ExampleSource &source, std::span<const Example> examples,
               Confusion *confusion, const ProgressCallback &progress) {
  Runner runner(graph);
  Score score;
  for (size_t count = 0; !examples.empty(); examples = examples.subspan(std::exchange(count, 0))) {
    int64 frames = 0;
    while (count < examples.size() && frames < kBatchFrames)
      frames += examples[count++].frames.Size();
    const LoadedExamples loaded = source.Load(examples.first(count));
    source.NamingUtterances(examples, [&] {
      score += source.GetLoss()
                   .Compute({runner.Forward(loaded.pieces), loaded.targets, false, confusion})
                   .score;
    });
    if (progress) progress(frames, static_cast<int64>(count));
  }
  return score;
}

}  // namespace nnetkit
