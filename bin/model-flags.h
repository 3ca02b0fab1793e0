#pragma once

// The flags of a prepared model's options, for the tools and the C interface alike.

#include "bin/command-line.h"
#include "nnet/prepared-model.h"

namespace nnetkit {

void RegisterChunkFlags(CommandLine &command, ComputeOptions &options);
void RegisterPostProcessingFlags(CommandLine &command, ComputeOptions &options);
void RegisterXvectorFlags(CommandLine &command, XvectorOptions &options);

}  // namespace nnetkit
