#pragma once

// Sums over all paths through a graph, for sequence training. A path takes one arc at each frame,
// and scores the arcs' weights and, for each arc, its column in that frame's row of `scores`. The
// derivative of the log of the sum is the posterior probability of each column at each frame.

#include <cmath>

#include "cudamatrix/cu-view.h"

namespace nnetkit::cu {

struct GraphArc {
  int32 from = 0;
  int32 to = 0;
  int32 column = 0;
  BaseFloat weight = 0;
};

/// Arcs, grouped by one of their fields: group i is [starts[i], starts[i + 1]).
struct ArcGroups {
  CuSpan<const int32> starts;
  CuSpan<const GraphArc> arcs;

  NNETKIT_PORTABLE int32 Size() const { return static_cast<int32>(starts.size) - 1; }
  NNETKIT_PORTABLE const GraphArc *Begin(int32 i) const { return arcs.data + starts[i]; }
  NNETKIT_PORTABLE const GraphArc *End(int32 i) const { return arcs.data + starts[i + 1]; }
};

/// A small graph for each sequence, unrolled in time. Weights are logs, and so are all sums, which
/// therefore never underflow. The graphs' states are numbered together.
struct Trellis {
  /// The states that a path may be in between two frames. Each has a cell in the arrays of sums.
  struct Slice {
    IndexRange states;
    int32 first_cell = 0;
    int32 graph = 0;

    NNETKIT_PORTABLE bool Holds(int32 s) const { return s >= states.begin && s < states.end; }
    NNETKIT_PORTABLE int32 Cell(int32 s) const { return first_cell + (s - states.begin); }
  };

  ArcGroups entering;  ///< By `to`.
  ArcGroups leaving;   ///< By `from`.
  CuConstVectorView final_weights;
  /// The slices of each graph: one before each of its rows, and one after the last. So row r of
  /// graph g follows slice r + g. A graph's first slice holds its start state alone.
  CuSpan<const IndexRange> graphs;
  CuSpan<const Slice> slices;
  CuConstView scores;
  CuSpan<double> forward;   ///< For each cell, over the paths from the start to it.
  CuSpan<double> backward;  ///< Over the paths from it to the end.
};

/// Fills the trellis's sums, and each graph's total. A *sweep* is one direction of one graph.
struct SweepTrellis {
  Trellis trellis;
  CuSpan<double> totals;

  NNETKIT_PORTABLE int32 NumSweeps() const { return 2 * static_cast<int32>(totals.size); }
  NNETKIT_PORTABLE int32 NumSlices(int32 sweep) const { return trellis.graphs[sweep / 2].Size(); }

  /// Sums every `stride`-th state, from `first` on, of the slice at `place` in the sweep's order.
  /// It reads the slice before.
  NNETKIT_PORTABLE void SumSlice(int32 sweep, int32 place, int32 first, int32 stride) const {
    const int32 graph = sweep / 2;
    const bool forward = sweep % 2 == 0;
    const IndexRange all = trellis.graphs[graph];
    const int32 index = forward ? all.begin + place : all.end - 1 - place;
    const Trellis::Slice slice = trellis.slices[index];
    for (int32 s = slice.states.begin + first; s < slice.states.end; s += stride) {
      if (forward) {
        trellis.forward[slice.Cell(s)] = place == 0 ? 0 : SumOverArcs<true>(index, s);
      } else {
        const double sum = place == 0 ? trellis.final_weights[s] : SumOverArcs<false>(index, s);
        trellis.backward[slice.Cell(s)] = sum;
        if (index == all.begin) totals[graph] = sum;
      }
    }
  }

 private:
  /// Terms that are this far below the largest, in nats, do not show in a float.
  static constexpr double kNegligible = 18;

  template <bool kForward>
  NNETKIT_PORTABLE double SumOverArcs(int32 index, int32 state) const {
    const Trellis::Slice other = trellis.slices[kForward ? index - 1 : index + 1];
    const BaseFloat *scores = trellis.scores.Row((kForward ? index - 1 : index) - other.graph);
    const ArcGroups &arcs = kForward ? trellis.entering : trellis.leaving;
    const double *sums = kForward ? trellis.forward.data : trellis.backward.data;
    // The sum so far is exp(largest) * share. NaN passes through.
    double largest = -HUGE_VAL;
    float share = 1;
    for (const GraphArc *arc = arcs.Begin(state); arc != arcs.End(state); ++arc) {
      const int32 neighbour = kForward ? arc->from : arc->to;
      if (!other.Holds(neighbour)) continue;
      const double term = sums[other.Cell(neighbour)] + arc->weight + scores[arc->column];
      if (term <= largest - kNegligible) continue;
      if (term > largest) {
        share = term > largest + kNegligible ? 1 : share * Exp(largest - term) + 1;
        largest = term;
      } else {
        share += Exp(term - largest);
      }
    }
    return share == 1 ? largest : largest + logf(share);
  }

  NNETKIT_PORTABLE static float Exp(double x) { return expf(static_cast<float>(x)); }
};

/// After SweepTrellis:  out += scale * posteriors. A graph without paths adds nothing.
struct TrellisPosteriors {
  Trellis trellis;
  CuSpan<const double> totals;
  BaseFloat scale = 1;
  CuView out;

  NNETKIT_PORTABLE int32 Rows() const { return static_cast<int32>(trellis.slices.size); }
  NNETKIT_PORTABLE int32 Cols() const { return 1; }
  NNETKIT_PORTABLE void operator()(int32 index, int32 /*col*/) const {
    constexpr double kLeastLogPosterior = -25;
    const Trellis::Slice slice = trellis.slices[index];
    if (index + 1 == trellis.graphs[slice.graph].end || !(totals[slice.graph] > -HUGE_VAL)) return;
    const Trellis::Slice next = trellis.slices[index + 1];
    const int32 row = index - slice.graph;
    for (int32 s = slice.states.begin; s < slice.states.end; ++s) {
      const double before = trellis.forward[slice.Cell(s)] - totals[slice.graph];
      if (before + trellis.backward[slice.Cell(s)] < kLeastLogPosterior) continue;
      for (const GraphArc *arc = trellis.leaving.Begin(s); arc != trellis.leaving.End(s); ++arc) {
        if (!next.Holds(arc->to)) continue;
        const double path = before + arc->weight + trellis.scores(row, arc->column) +
                            trellis.backward[next.Cell(arc->to)];
        out(row, arc->column) += scale * expf(static_cast<float>(path));
      }
    }
  }
};

/// One large graph that all sequences share, whose weights are probabilities. Paths start in any
/// state, by `initial`, and end in any. The arcs are listed in each order that a back end wants.
struct LeakyHmm {
  /// The arcs that enter one state with one column, and so share a factor.
  struct Bundle {
    int32 to = 0;
    int32 column = 0;
    int32 size = 0;
  };
  struct Source {
    int32 from = 0;
    BaseFloat weight = 0;
  };

  CuConstVectorView initial;  ///< Sums to 1.
  ArcGroups entering;         ///< By `to`.
  ArcGroups leaving;          ///< By `from`.
  ArcGroups emitting;         ///< By `column`.
  CuSpan<const Bundle> bundles;
  CuSpan<const Source> sources;  ///< Of each bundle in turn.
};

/// The denominator of lattice-free MMI (Povey and others, 2016). Before each frame and at the end,
/// a path may also jump to any state s, with the weight leak * initial[s]. With x the exponential
/// of the scores, which are first clamped to kScoreLimit:
///
///   a[0] = (1 + leak) * initial
///   m[t + 1][to] = the sum, over arcs, of a[t][from] * weight * x[t][column]
///   a[t + 1] = m[t + 1] / sum(m[t + 1]) + leak * initial
///   total = log(1 + leak) + the sum, over t, of log(sum(m[t + 1]))
struct SumLeakyHmm {
  static constexpr BaseFloat kScoreLimit = 30;

  LeakyHmm hmm;
  BaseFloat leak = 0;
  CuConstView scores;
  CuSpan<const IndexRange> sequences;  ///< The sequences' rows, which tile `scores`.
  CuSpan<double> totals;
  BaseFloat scale = 1;
  CuView posteriors;  ///< Set to `scale` times the posteriors; or empty.

  /// NaN passes through.
  NNETKIT_PORTABLE static BaseFloat Clamped(BaseFloat score) {
    return score > kScoreLimit ? kScoreLimit : score < -kScoreLimit ? -kScoreLimit : score;
  }
};

/// Completes the derivative of lattice-free MMI, which holds minus the denominator's posteriors:
///   deriv = w * (deriv + numerator - l2 * y - out_of_range * (y - Clamped(y)))
///   numerator *= w * numerator_scale
/// for the scores y, and each row's weight w.
struct FinishMmiDeriv {
  CuConstView scores;
  CuConstVectorView row_weights;  ///< Empty for ones.
  BaseFloat l2 = 0;
  BaseFloat out_of_range = 0;
  BaseFloat numerator_scale = 1;
  CuView numerator;
  CuView deriv;

  NNETKIT_PORTABLE int32 Rows() const { return deriv.rows; }
  NNETKIT_PORTABLE int32 Cols() const { return deriv.cols; }
  NNETKIT_PORTABLE void operator()(int32 r, int32 c) const {
    const BaseFloat w = row_weights.Empty() ? 1 : row_weights[r];
    const BaseFloat y = scores(r, c);
    const BaseFloat penalty = l2 * y + out_of_range * (y - SumLeakyHmm::Clamped(y));
    deriv(r, c) = w * (deriv(r, c) + numerator(r, c) - penalty);
    numerator(r, c) *= w * numerator_scale;
  }
};

}  // namespace nnetkit::cu
