#pragma once

// One pass of a model over a table of features: to score it, to transcribe with it, or to renew its
// statistics. `features` and `targets` are rspecifiers.

#include "nnet/train/evaluate.h"
#include "nnet/train/options.h"

namespace nnetkit {

/// Every utterance with a target counts in the accuracy, even if it has no finite loss.
Score ScoreModel(Model model, const std::string &features, const std::string &targets,
                 const DataOptions &options, ProgressListener &progress,
                 Confusion *confusion = nullptr);

/// Greedy CTC decoding: the best token of each frame, without repeats and blanks. `heard` gets each
/// utterance's tokens, with a space before each.
void Transcribe(
    Model model, const std::string &features, const DataOptions &options,
    ProgressListener &progress,
    const std::function<void(const std::string &key, const std::string &tokens)> &heard);

/// Recomputes the statistics behind the output node, frozen or not. False if there are none.
bool UpdateStats(Nnet &nnet, const std::string &features, const DataOptions &options,
                 int32 minibatch_size, ProgressListener &progress);

}  // namespace nnetkit
