#pragma once

// Lattice-free MMI from transcripts: minus Kaldi's end-to-end objective (Hadian and others, 2018).
// An utterance's target is its graph from compile-train-graphs.

#include "matrix/io/table.h"
#include "nnet/chain/denominator.h"
#include "nnet/train/loss.h"

namespace nnetkit {

std::unique_ptr<Loss> OpenGraphLoss(const std::string &rspecifier, const LossOptions &options,
                                    const Model &model);

/// The labels of `graphs` are indices into `transitions`, and those of `denominator` pdfs plus 1.
std::unique_ptr<Loss> NewGraphLoss(IndexedTable<Fst> graphs, Transitions transitions,
                                   Denominator denominator, const LossOptions &options,
                                   const Model &model);

}  // namespace nnetkit
