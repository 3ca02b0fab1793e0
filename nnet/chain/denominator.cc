#include "nnet/chain/denominator.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "nnet/fst/fst-operations.h"

namespace nnetkit {
namespace {

/// Each state's arcs and final weight are scaled to sum to 1. Paths that end are not counted.
Vector InitialProbabilities(const Fst &fst) {
  constexpr int32 kFrames = 100;
  std::vector<double> shares;
  for (int32 s = 0; s < fst.NumStates(); ++s) {
    double total = std::exp(-double{fst.FinalCosts()[s]});
    for (const Fst::Arc &arc : fst.ArcsFrom(s)) total += std::exp(-double{arc.cost});
    if (!(total > 0 && total < 100)) {
      Fail("the probabilities out of state {} sum to {}, which is far from 1", s, total);
    }
    for (const Fst::Arc &arc : fst.ArcsFrom(s)) {
      shares.push_back(std::exp(-double{arc.cost}) / total);
    }
  }
  std::vector<double> mean(fst.NumStates());
  std::vector<double> now(fst.NumStates());
  now[fst.Start()] = 1;
  for (int32 t = 0; t < kFrames; ++t) {
    const double total = std::accumulate(now.begin(), now.end(), 0.0);
    if (!(total > 0)) Fail("all its paths end within {} arcs, so it is no denominator", t);
    for (int32 s = 0; s < fst.NumStates(); ++s) mean[s] += (now[s] /= total) / kFrames;
    std::vector<double> next(fst.NumStates());
    auto share = shares.begin();
    for (const Fst::Arc &arc : fst.Arcs()) next[arc.to] += now[arc.from] * *share++;
    now = std::move(next);
  }
  return {mean.begin(), mean.end()};
}

std::vector<Fst::Arc> FirstArcs(const Fst &fst, const Vector &initial) {
  std::vector<Fst::Arc> arcs;
  for (const Fst::Arc &arc : fst.Arcs()) {
    if (initial[arc.from] == 0) continue;
    arcs.push_back({0, arc.to, arc.label, arc.cost - std::log(initial[arc.from])});
  }
  KeepCheapestOfParallelArcs(arcs);
  return arcs;
}

}  // namespace

Denominator::Denominator(Fst fst, int32 num_pdfs) : fst_(std::move(fst)), num_pdfs_(num_pdfs) {
  if (fst_.NumStates() == 0) Fail("the FST is empty");
  CheckPdfLabels(fst_, num_pdfs);
  has_pdf_.resize(num_pdfs);
  for (const Fst::Arc &arc : fst_.Arcs()) has_pdf_[arc.label - 1] = true;
  initial_ = InitialProbabilities(fst_);
  first_arcs_ = FirstArcs(fst_, initial_);
  Upload();
}

void Denominator::Upload() {
  std::vector<cu::GraphArc> arcs;
  for (const Fst::Arc &arc : fst_.Arcs()) {
    arcs.push_back({arc.from, arc.to, arc.label - 1, std::exp(-arc.cost)});
  }
  device_initial_ = CuVector(initial_);
  entering_ = CuArcGroups(arcs, &cu::GraphArc::to, fst_.NumStates());
  leaving_ = CuArcGroups(arcs, &cu::GraphArc::from, fst_.NumStates());
  emitting_ = CuArcGroups(arcs, &cu::GraphArc::column, num_pdfs_);

  const auto before = [](const cu::GraphArc &a, const cu::GraphArc &b) {
    return std::tie(a.to, a.column) < std::tie(b.to, b.column);
  };
  std::stable_sort(arcs.begin(), arcs.end(), before);
  std::vector<std::span<const cu::GraphArc>> runs;
  for (auto first = arcs.begin(); first != arcs.end(); first += std::ssize(runs.back())) {
    runs.emplace_back(first, std::upper_bound(first, arcs.end(), *first, before));
  }
  // By size, so that the processor foresees where each ends; then so that neighbours share sources.
  std::stable_sort(runs.begin(), runs.end(), [](const auto &a, const auto &b) {
    return std::pair(a.size(), a[0].from) < std::pair(b.size(), b[0].from);
  });
  std::vector<cu::LeakyHmm::Bundle> bundles;
  std::vector<cu::LeakyHmm::Source> sources;
  for (const auto run : runs) {
    bundles.push_back({run[0].to, run[0].column, static_cast<int32>(run.size())});
    for (const cu::GraphArc &arc : run) sources.push_back({arc.from, arc.weight});
  }
  bundles_ = CuArray<cu::LeakyHmm::Bundle>(bundles);
  sources_ = CuArray<cu::LeakyHmm::Source>(sources);
}

void Denominator::SumOverPaths(CuConstView scores, std::span<const IndexRange> sequences,
                               BaseFloat leak, CuSpan<double> totals, BaseFloat scale,
                               CuView posteriors) const {
  const cu::LeakyHmm hmm = {device_initial_,  entering_.View(), leaving_.View(),
                            emitting_.View(), bundles_,         sources_};
  const CuArray<IndexRange> rows(sequences);
  cu::Run(cu::SumLeakyHmm{hmm, leak, scores, rows, totals, scale, posteriors});
}

void Denominator::CheckCovers(const Fst &numerator) const {
  for (const Fst::Arc &arc : numerator.Arcs()) {
    if (has_pdf_[arc.label - 1]) continue;
    Fail("it uses pdf {}, which the denominator lacks; is that the den.fst of these examples?",
         arc.label - 1);
  }
}

Fst Denominator::Normalize(const Fst &graph) const {
  if (graph.NumStates() == 0) return {};
  constexpr int32 kBeforeFirstArc = -1;
  std::vector<std::pair<int32, int32>> pairs = {{graph.Start(), kBeforeFirstArc}};
  std::unordered_map<int64, int32> numbers;
  std::vector<BaseFloat> final_costs;
  std::vector<Fst::Arc> arcs;
  for (int32 from = 0; from < std::ssize(pairs); ++from) {
    const auto [state, own_state] = pairs[from];
    final_costs.push_back(graph.FinalCosts()[state]);
    const std::span own = own_state == kBeforeFirstArc ? first_arcs_ : fst_.ArcsFrom(own_state);
    for (const Fst::Arc &arc : graph.ArcsFrom(state)) {
      const auto [first, end] =
          std::equal_range(own.begin(), own.end(), arc,
                           [](const Fst::Arc &a, const Fst::Arc &b) { return a.label < b.label; });
      for (const Fst::Arc &match : std::span(first, end)) {
        const auto [to, is_new] =
            numbers.try_emplace(int64{arc.to} * fst_.NumStates() + match.to, pairs.size());
        if (is_new) pairs.emplace_back(arc.to, match.to);
        arcs.push_back({from, to->second, arc.label, arc.cost + match.cost});
      }
    }
    CheckDerivedSize(arcs);
  }
  return WithoutDeadEnds({0, std::move(final_costs), std::move(arcs)});
}

Denominator ReadDenominator(const std::string &rxfilename, int32 num_pdfs) {
  Fst fst = ReadAcceptor(rxfilename);
  return InContext(rxfilename, [&] { return Denominator(std::move(fst), num_pdfs); });
}

}  // namespace nnetkit
