#include "nnet/train/evaluate.h"

#include <numeric>

#include "cudamatrix/kernels.h"
#include "nnet/compute/batcher.h"
#include "nnet/train/optimizer.h"

namespace nnetkit {
namespace {

constexpr int64 kBatchFrames = 4096;

/// Reports the frames of `examples`, and the utterances that start among them.
void Report(std::span<const Example> examples, ProgressListener *listener) {
  const auto is_first = [](const Example &example) { return example.frames.begin == 0; };
  if (listener != nullptr)
    listener->Add(CountFrames(examples), std::ranges::count_if(examples, is_first));
}

/// While it lives, only the components whose statistics are renewed are out of test mode.
class RenewalModes {
 public:
  RenewalModes(Nnet &nnet, const Graph &graph, bool thaw) {
    for (const int32 c : ComponentsOf(graph)) {
      for (Component *component : Leaves(nnet.GetComponent(c))) {
        bool *test_mode = component->TestMode();
        const bool is_frozen = !thaw && test_mode != nullptr && *test_mode;
        const bool renews = (component->Properties() & kStoresStats) != 0 && !is_frozen;
        if (renews) renewed_.push_back(component);
        if (test_mode != nullptr)
          saved_.emplace_back(test_mode, std::exchange(*test_mode, !renews));
      }
    }
  }
  RenewalModes(const RenewalModes &) = delete;
  ~RenewalModes() {
    for (const auto &[test_mode, old] : saved_) *test_mode = old;
  }

  const std::vector<Component *> &Renewed() const { return renewed_; }

 private:
  std::vector<Component *> renewed_;
  std::vector<std::pair<bool *, bool>> saved_;
};

}  // namespace

int64 CountFrames(std::span<const Example> examples) {
  int64 frames = 0;
  for (const Example &example : examples) frames += example.frames.Size();
  return frames;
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

bool RenewStats(Nnet &nnet, const Graph &graph, const ExampleSource &source,
                std::span<const Example> examples, const StatsOptions &options,
                const Cluster &cluster, ProgressListener *progress) {
  const RenewalModes modes(nnet, graph, options.thaw);
  if (modes.Renewed().empty()) return false;
  for (Component *component : modes.Renewed()) component->ZeroStats();
  Runner runner(graph, {.training = true, .peers = cluster.PeersIfAny()});
  const int64 batches = NumShares(examples.size(), options.minibatch_size);
  for (int64 b = 0; b < batches; ++b) {
    const auto mine = ShareOf(ShareOf(examples, batches, b), cluster.Size(), cluster.Rank());
    const LoadedExamples loaded = source.Load(mine, false);
    source.NamingUtterances(mine, [&] {
      runner.Forward(loaded.pieces, std::vector<uint64>(mine.size()));
      runner.StoreStats(nnet);
    });
    Report(mine, progress);
  }
  return true;
}

}  // namespace nnetkit
