#pragma once

// The kernels of cudamatrix/kernels/paths.h. A block takes one sequence through all its frames, so
// each recursion is one launch. Its threads share out the states, and each gathers its own sum, so
// nothing is added atomically.

#include "cudamatrix/cu-matrix.h"
#include "cudamatrix/cuda/programs/grid.h"

namespace nnetkit::cuda {

struct SweepProgram {
  struct Shared {};

  cu::SweepTrellis k;

  template <class Block>
  NNETKIT_PORTABLE void operator()(const Block &block, Shared & /*shared*/) const {
    const auto sweep = static_cast<int32>(block.Index());
    for (int32 place = 0; place < k.NumSlices(sweep); ++place) {
      block.Phase([&](uint32 thread) {
        k.SumSlice(sweep, place, static_cast<int32>(thread), kBlockThreads);
      });
    }
  }
};

template <class Device>
void Run(Device &device, const cu::SweepTrellis &k) {
  if (k.NumSweeps() > 0) device.Launch(k.NumSweeps(), SweepProgram{k});
}

struct LeakyHmmProgram {
  struct Shared {
    float of_threads[kBlockThreads];
    float of_warps[kBlockThreads / kWarpThreads];
  };

  cu::SumLeakyHmm k;
  CuView alphas;      ///< A row for each frame, and one more for each sequence.
  CuView emissions;   ///< A row for each sequence.
  CuView betas;       ///< Two rows for each sequence.
  CuVectorView sums;  ///< For each frame, sum(m[t + 1]).

  template <class Block>
  NNETKIT_PORTABLE void operator()(const Block &block, Shared &shared) const {
    Forward(block, shared);
    if (!k.posteriors.Empty()) Backward(block, shared);
  }

 private:
  /// One phase, in which the threads share out body(0) to body(count - 1).
  template <class Block, class Body>
  NNETKIT_PORTABLE static void ForEach(const Block &block, int32 count, const Body &body) {
    block.Phase([&](uint32 thread) {
      for (auto i = static_cast<int32>(thread); i < count; i += kBlockThreads) body(i);
    });
  }

  /// The sum of term(0) to term(count - 1), in a fixed order. Every thread gets it.
  template <class Block, class Term>
  NNETKIT_PORTABLE static float Sum(const Block &block, Shared &shared, int32 count,
                                    const Term &term) {
    ForEach(block, kBlockThreads, [&](int32 thread) {
      float sum = 0;
      for (int32 i = thread; i < count; i += kBlockThreads) sum += term(i);
      shared.of_threads[thread] = sum;
    });
    constexpr int32 kWarps = kBlockThreads / kWarpThreads;
    ForEach(block, kWarps, [&](int32 warp) {
      float sum = 0;
      for (int32 i = warp; i < kBlockThreads; i += kWarps) sum += shared.of_threads[i];
      shared.of_warps[warp] = sum;
    });
    float sum = 0;
    for (const float part : shared.of_warps) sum += part;
    return sum;
  }

  /// The sum over a group of arcs of weight * term(arc).
  template <class Term>
  NNETKIT_PORTABLE static float OverArcs(const cu::ArcGroups &groups, int32 i, const Term &term) {
    float sum = 0;
    for (const cu::GraphArc *arc = groups.Begin(i); arc != groups.End(i); ++arc) {
      sum += arc->weight * term(*arc);
    }
    return sum;
  }

  template <class Block>
  NNETKIT_PORTABLE const float *LoadEmissions(const Block &block, int32 row) const {
    float *x = emissions.Row(block.Index());
    ForEach(block, k.scores.cols,
            [&](int32 c) { x[c] = expf(cu::SumLeakyHmm::Clamped(k.scores(row, c))); });
    return x;
  }

  template <class Block>
  NNETKIT_PORTABLE void Forward(const Block &block, Shared &shared) const {
    const auto n = static_cast<int32>(block.Index());
    const IndexRange rows = k.sequences[n];
    ForEach(block, alphas.cols,
            [&](int32 s) { alphas(rows.begin + n, s) = (1 + k.leak) * k.hmm.initial[s]; });
    double total = log1p(double{k.leak});
    for (int32 r = rows.begin; r < rows.end; ++r) {
      const float *x = LoadEmissions(block, r);
      const float *alpha = alphas.Row(r + n);
      float *next = alphas.Row(r + n + 1);
      const float sum = Sum(block, shared, alphas.cols, [&](int32 s) {
        return next[s] = OverArcs(k.hmm.entering, s, [&](const cu::GraphArc &arc) {
                 return alpha[arc.from] * x[arc.column];
               });
      });
      ForEach(block, alphas.cols, [&](int32 s) {
        next[s] = next[s] / sum + k.leak * k.hmm.initial[s];
        if (s == 0) sums[r] = sum;
      });
      total += log(double{sum});
    }
    ForEach(block, 1, [&](int32) { k.totals[n] = total; });
  }

  template <class Block>
  NNETKIT_PORTABLE void Backward(const Block &block, Shared &shared) const {
    const auto n = static_cast<int32>(block.Index());
    const IndexRange rows = k.sequences[n];
    float *by_m =
        betas.Row(int64{2} * n);  // The derivatives of the total by m[t + 1], and by a[t].
    float *by_a = betas.Row(int64{2} * n + 1);
    float leaked = 0;
    for (int32 r = rows.end - 1; r >= rows.begin; --r) {
      ForEach(block, betas.cols, [&](int32 s) {
        by_m[s] = (r + 1 == rows.end ? 1 : by_a[s] + k.leak * leaked) / sums[r];
      });
      const float *x = LoadEmissions(block, r);
      const float *alpha = alphas.Row(r + n);
      ForEach(block, k.scores.cols, [&](int32 c) {
        const float sum = OverArcs(k.hmm.emitting, c, [&](const cu::GraphArc &arc) {
          return alpha[arc.from] * by_m[arc.to];
        });
        k.posteriors(r, c) = k.scale * x[c] * sum;
      });
      leaked = Sum(block, shared, betas.cols, [&](int32 s) {
        by_a[s] = OverArcs(k.hmm.leaving, s,
                           [&](const cu::GraphArc &arc) { return x[arc.column] * by_m[arc.to]; });
        return k.hmm.initial[s] * by_a[s];
      });
    }
  }
};

template <class Device>
void Run(Device &device, const cu::SumLeakyHmm &k) {
  const auto count = static_cast<int32>(k.sequences.size);
  if (count == 0) return;
  const auto states = static_cast<int32>(k.hmm.initial.size);
  CuMatrix alphas(k.scores.rows + count, states, Init::kUndefined);
  CuMatrix emissions(count, k.scores.cols, Init::kUndefined);
  CuMatrix betas(2 * count, states, Init::kUndefined);
  CuVector sums(k.scores.rows);
  device.Launch(count, LeakyHmmProgram{k, alphas, emissions, betas, sums});
}

}  // namespace nnetkit::cuda
