#pragma once

// The denominator of lattice-free MMI: the sum over all paths of one shared graph.

#include <span>
#include <vector>

#include "nnet/chain/arc-groups.h"
#include "nnet/fst/fst.h"

namespace nnetkit {

/// den.fst: all the sequences of pdfs that a phone language model allows. Since an example may be
/// cut from the middle of an utterance, a path starts and ends in any state.
class Denominator {
 public:
  /// The labels are pdfs plus 1.
  Denominator(Fst fst, int32 num_pdfs);

  int32 NumPdfs() const { return num_pdfs_; }
  const Fst &GetFst() const { return fst_; }
  /// The probability of starting in each state: its mean over the first 100 frames from the start.
  const Vector &Initial() const { return initial_; }

  /// Sets each sequence's total to the log of the sum over all paths; cu::SumLeakyHmm has the
  /// formulas. The sequences' rows tile `scores`. Unless `posteriors` is empty, sets it to `scale`
  /// times the derivative.
  void SumOverPaths(CuConstView scores, std::span<const IndexRange> sequences, BaseFloat leak,
                    CuSpan<double> totals, BaseFloat scale = 1, CuView posteriors = {}) const;

  /// Throws if `numerator` has a pdf that no arc here has, since the objective then has no bound.
  void CheckCovers(const Fst &numerator) const;

  /// The paths of `graph` that the denominator has too, with its weights added, so that a numerator
  /// never exceeds it. This is the composition with Kaldi's normalization.fst. `graph` has no
  /// epsilons, and the result has no states if it has no paths.
  Fst Normalize(const Fst &graph) const;

 private:
  void Upload();

  Fst fst_;
  int32 num_pdfs_;
  std::vector<bool> has_pdf_;
  Vector initial_;
  /// The first arcs of all paths, ordered by label; their costs include `initial_`.
  std::vector<Fst::Arc> first_arcs_;

  CuVector device_initial_;
  CuArcGroups entering_;
  CuArcGroups leaving_;
  CuArcGroups emitting_;
  CuArray<cu::LeakyHmm::Bundle> bundles_;
  CuArray<cu::LeakyHmm::Source> sources_;
};

/// Errors name the file.
Denominator ReadDenominator(const std::string &rxfilename, int32 num_pdfs);

}  // namespace nnetkit
