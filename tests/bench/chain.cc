// The recursions of sequence training, at the size of a real recogniser's.

#include <fmt/format.h>

#include "cudamatrix/device.h"
#include "nnet/chain/ctc.h"
#include "nnet/chain/mmi.h"
#include "nnet/component.h"
#include "tests/bench/bench.h"

namespace nnetkit::bench {
namespace {

constexpr int32 kPdfs = 6000;
constexpr int32 kArcsOfState = 10;
constexpr int32 kSequenceFrames = 50;

/// As in a chain model's, a state has one pdf for its loop, and one for the arcs that enter it.
/// Those come from anywhere, which is the worst case for the caches.
Fst RandomDenominator(int32 states) {
  RandomEngine random(0);
  const BaseFloat cost = std::log(BaseFloat{kArcsOfState});
  std::vector<Fst::Arc> arcs;
  for (int32 from = 0; from < states; ++from) {
    arcs.push_back({from, from, 2 * from % kPdfs + 2, cost});
    for (int32 i = 1; i < kArcsOfState; ++i) {
      const auto to = static_cast<int32>(random() % states);
      arcs.push_back({from, to, 2 * to % kPdfs + 1, cost});
    }
  }
  return {0, std::vector(states, Fst::kNotFinal), std::move(arcs)};
}

}  // namespace

void Recursions() {
  const int32 count = UsingGpu() ? 128 : 32;
  const int32 rows = count * kSequenceFrames;
  Table table(
      fmt::format("recursions, both ways, {} sequences of {} frames", count, kSequenceFrames));
  const auto time = [&](const auto &sum) {
    const CuMatrix scores = RandomMatrix(rows, kPdfs);
    CuMatrix posteriors(rows, kPdfs);
    CuArray<double> totals(count);
    return Seconds([&] { sum(scores, totals, posteriors); });
  };
  for (const int32 states : {10000, 30000}) {
    table.Row(fmt::format("denominator of {} states", states), [&] {
      const Denominator denominator(RandomDenominator(states), kPdfs);
      std::vector<IndexRange> sequences(count);
      for (int32 n = 0; n < count; ++n)
        sequences[n] = {n * kSequenceFrames, (n + 1) * kSequenceFrames};
      const double seconds = time([&](CuConstView in, CuSpan<double> totals, CuView out) {
        denominator.SumOverPaths(in, sequences, 0.1f, totals, 1, out);
      });
      return fmt::format("{:10.0f} frames/s {:6.2f} ns for each arc and frame", rows / seconds,
                         1e9 * seconds / rows / states / kArcsOfState);
    });
  }
  table.Row("CTC of 12 tokens", [&] {
    const Fst graph = CtcGraph(std::vector{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8});
    const std::vector<SequenceGraph> graphs(count, {&graph, kSequenceFrames});
    const double seconds = time([&](CuConstView in, CuSpan<double> totals, CuView out) {
      SumOverPaths(graphs, in, totals, 1, out);
    });
    return fmt::format("{:10.0f} frames/s", rows / seconds);
  });
}

}  // namespace nnetkit::bench
