#include "nnet/chain/numerator.h"

#include <algorithm>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "nnet/chain/arc-groups.h"
#include "nnet/component-args.h"

namespace nnetkit {
namespace {

/// Frames times states, in one minibatch. A cell takes 16 bytes.
constexpr int64 kMaxCells = 1 << 28;

constexpr IndexRange kNoStates = {INT32_MAX, 0};

void Cover(IndexRange &range, IndexRange more) {
  range = {std::min(range.begin, more.begin), std::max(range.end, more.end)};
}

/// The least range that holds the neighbours of all of `states`.
IndexRange Spread(IndexRange states, const std::vector<IndexRange> &neighbours) {
  IndexRange spread = kNoStates;
  for (int32 s = states.begin; s < states.end; ++s) Cover(spread, neighbours[s]);
  return spread;
}

/// For each time from 0 to `frames`, a range that holds all states which lie on a path of that
/// length. Graphs are numbered roughly in order of time, so the ranges are short.
std::vector<IndexRange> LiveStates(const Fst &fst, int32 frames, int64 most_cells) {
  std::vector<IndexRange> successors(fst.NumStates(), kNoStates);
  std::vector<IndexRange> predecessors(fst.NumStates(), kNoStates);
  for (const Fst::Arc &arc : fst.Arcs()) {
    Cover(successors[arc.from], {arc.to, arc.to + 1});
    Cover(predecessors[arc.to], {arc.from, arc.from + 1});
  }
  std::vector<IndexRange> live = {{fst.Start(), fst.Start() + 1}};
  for (int32 t = 0; t < frames; ++t) {
    live.push_back(Spread(live.back(), successors));
    if ((most_cells -= std::max(live.back().Size(), 0)) < 0) {
      Fail("its {} frames and {} states bring the minibatch over the limit of {} pairs of them",
           frames, fst.NumStates(), kMaxCells);
    }
  }
  IndexRange useful = kNoStates;
  for (int32 s = 0; s < fst.NumStates(); ++s) {
    if (fst.FinalCosts()[s] != Fst::kNotFinal) Cover(useful, {s, s + 1});
  }
  for (int32 t = frames; t > 0; --t) {
    live[t] = {std::max(live[t].begin, useful.begin), std::min(live[t].end, useful.end)};
    if (live[t].Size() <= 0) live[t] = {};
    useful = Spread(live[t], predecessors);
  }
  return live;
}

struct HostTrellis {
  void Add(const Fst &fst, int32 frames) {
    const auto base = static_cast<int32>(final_weights.size());
    for (const BaseFloat cost : fst.FinalCosts()) final_weights.push_back(-cost);
    for (const Fst::Arc &arc : fst.Arcs()) {
      arcs.push_back({base + arc.from, base + arc.to, arc.label - 1, -arc.cost});
    }
    const auto first_slice = static_cast<int32>(slices.size());
    for (const IndexRange live : LiveStates(fst, frames, kMaxCells - live_cells)) {
      // A sweep reads only the slice before, so the totals need just two, which take turns.
      const auto turn = static_cast<int32>(slices.size() % 2);
      const int32 first_cell = keeps_all ? live_cells : 2 * base + turn * fst.NumStates();
      slices.push_back(
          {{base + live.begin, base + live.end}, first_cell, static_cast<int32>(graphs.size())});
      live_cells += live.Size();
    }
    graphs.push_back({first_slice, static_cast<int32>(slices.size())});
  }

  bool keeps_all;  ///< The posteriors need the sums of every frame.
  std::vector<cu::GraphArc> arcs;
  Vector final_weights;
  std::vector<IndexRange> graphs;
  std::vector<cu::Trellis::Slice> slices;
  int32 live_cells = 0;
};

}  // namespace

void SumOverPaths(std::span<const SequenceGraph> graphs, CuConstView scores, CuSpan<double> totals,
                  BaseFloat scale, CuView posteriors) {
  const Fst without_paths(0, {Fst::kNotFinal}, {});
  HostTrellis host = {!posteriors.Empty()};
  for (const auto [fst, num_rows] : graphs) {
    try {
      host.Add(fst->NumStates() > 0 ? *fst : without_paths, num_rows);
    } catch (const Error &error) {
      throw SequenceError(static_cast<int32>(host.graphs.size()), error.what());
    }
  }
  const auto states = static_cast<int32>(host.final_weights.size());
  const CuArcGroups entering(host.arcs, &cu::GraphArc::to, states);
  const CuArcGroups leaving(host.arcs, &cu::GraphArc::from, states);
  const CuVector final_weights(host.final_weights);
  const CuArray<IndexRange> ranges(host.graphs);
  const CuArray<cu::Trellis::Slice> slices(host.slices);
  const int32 cells = host.keeps_all ? host.live_cells : 2 * states;
  CuArray<double> forward(cells);
  CuArray<double> backward(cells);
  const cu::Trellis trellis = {entering.View(), leaving.View(), final_weights, ranges,
                               slices,          scores,         forward,       backward};
  cu::Run(cu::SweepTrellis{trellis, totals});
  if (!posteriors.Empty()) cu::Run(cu::TrellisPosteriors{trellis, totals, scale, posteriors});
}

}  // namespace nnetkit
