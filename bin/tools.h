#pragma once

// The tools. Each is defined in bin/nnet-NAME.cc, and listed in bin/nnetkit.cc.

#include "bin/command-line.h"

namespace nnetkit {

void NnetAlignCompiled(CommandLine &command);
void NnetAmAdjustPriors(CommandLine &command);
void NnetAmCopy(CommandLine &command);
void NnetAmInfo(CommandLine &command);
void NnetAmInit(CommandLine &command);
void NnetAverage(CommandLine &command);
void NnetBackprop(CommandLine &command);
void NnetChainComputeProb(CommandLine &command);
void NnetChainTrain(CommandLine &command);
void NnetCompute(CommandLine &command);
void NnetComputeProb(CommandLine &command);
void NnetCopy(CommandLine &command);
void NnetCopyFeats(CommandLine &command);
void NnetInfo(CommandLine &command);
void NnetInit(CommandLine &command);
void NnetInt8Errors(CommandLine &command);
void NnetLatgenFaster(CommandLine &command);
void NnetTrain(CommandLine &command);
void NnetTranscribe(CommandLine &command);
void NnetUpdateStats(CommandLine &command);
void NnetXvectorCompute(CommandLine &command);

// These need the audio libraries, so they are listed in bin/nnetkit-audio.cc too, and in the
// Makefile's AUDIO_TOOLS.
void NnetAlign(CommandLine &command);
void NnetExtractIvectors(CommandLine &command);
void NnetFineTune(CommandLine &command);
void NnetMakeFeats(CommandLine &command);
void NnetRecognize(CommandLine &command);

}  // namespace nnetkit
