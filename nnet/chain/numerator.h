#pragma once

// The sum over the paths of each sequence's own graph: the numerator of lattice-free MMI, and CTC.

#include <span>
#include <vector>

#include "cudamatrix/cu-view.h"
#include "nnet/fst/fst.h"

namespace nnetkit {

/// A graph whose labels are columns plus 1, and the number of rows that its paths must span.
struct SequenceGraph {
  const Fst *fst = nullptr;
  int32 num_rows = 0;
};

/// Sets each graph's total to the log of the sum over its paths; minus infinity if it has none of
/// that length. The graphs' rows tile `scores`. Unless `posteriors` is empty, adds `scale` times
/// the derivative to it. Throws SequenceError for a graph that is too large to unroll.
void SumOverPaths(std::span<const SequenceGraph> graphs, CuConstView scores, CuSpan<double> totals,
                  BaseFloat scale = 1, CuView posteriors = {});

}  // namespace nnetkit
