#pragma once

// The loss of nnet/chain/ctc.h, on Kaldi's `text` file. A score's trials are the transcripts'
// tokens, and `correct` is their number less the errors of greedy decoding.

#include "nnet/train/loss.h"

namespace nnetkit {

std::unique_ptr<Loss> OpenCtcLoss(const std::string &rspecifier, const LossOptions &options,
                                  const Model &model);

}  // namespace nnetkit
