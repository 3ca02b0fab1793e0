#include "nnet/train/renew-stats.h"

#include <set>

namespace nnetkit {
namespace {

/// While it lives, only the components whose statistics are renewed are out of test mode.
class RenewalModes {
 public:
  RenewalModes(Nnet &nnet, const Graph &graph, bool thaw) {
    std::set<int32> used;
    for (const Step &step : graph.steps) {
      if (step.ComponentIndex() >= 0) used.insert(step.ComponentIndex());
    }
    for (const int32 c : used) {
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
