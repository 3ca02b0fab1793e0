#pragma once

// The output for each frame of some utterances. A recurrent model sees them whole, unless the
// options ask for chunks. Other models run in long blocks, or in Kaldi's chunks where the cuts show
// in the result.

#include "nnet/inference/engine.h"

namespace nnetkit {

inline constexpr int32 kKaldiFramesPerChunk = 50;

/// The rows of output that an utterance of this many frames has.
int32 NumOutputRows(const Engine &engine, int32 num_frames);

/// The utterances' outputs, end to end. Throws SequenceError with an utterance's place.
HostRows ComputeFrameOutputs(const Engine &engine, std::span<const UtteranceView> utterances);

}  // namespace nnetkit
