#pragma once

// nnet-compute's front end: Kaldi's chunks, or long blocks where they give the same result.

#include "nnet/inference/engine.h"

namespace nnetkit {

/// The rows of output that an utterance of this many frames has.
int32 NumOutputRows(const Engine &engine, int32 num_frames);

/// The utterances' outputs, end to end. Throws SequenceError with an utterance's place.
HostRows ComputeFrameOutputs(const Engine &engine, std::span<const UtteranceView> utterances);

}  // namespace nnetkit
