#include "bin/model-flags.h"

namespace nnetkit {

void RegisterChunkFlags(CommandLine &command, ComputeOptions &options) {
  command.Flag("frame-subsampling-factor", options.frame_subsampling_factor,
               "Compute every n-th frame; 3 for most chain models");
  command.Flag("frames-per-chunk", options.frames_per_chunk,
               "Matters only with recurrence, optional inputs, pooling or online i-vectors");
  command.Flag("extra-left-context", options.extra_left_context,
               "Further frames before each chunk");
  command.Flag("extra-right-context", options.extra_right_context,
               "Further frames after each chunk");
  command.Flag("extra-left-context-initial", options.extra_left_context_initial,
               "If 0 or more, replaces --extra-left-context for the first chunk");
  command.Flag("extra-right-context-final", options.extra_right_context_final,
               "If 0 or more, replaces --extra-right-context for the last chunk");
}

void RegisterPostProcessingFlags(CommandLine &command, ComputeOptions &options) {
  command.Flag("use-priors", options.use_priors, "Subtract the logs of a .mdl's priors");
  command.Flag("acoustic-scale", options.acoustic_scale, "Then multiply by this");
  command.Flag("apply-exp", options.apply_exp, "Then take the exponential");
}

void RegisterXvectorFlags(CommandLine &command, XvectorOptions &options) {
  command.Flag("chunk-size", options.chunk_size,
               "Average over chunks of this many frames; -1 for all");
  command.Flag("min-chunk-size", options.min_chunk_size, "A shorter chunk is padded or dropped");
  command.Flag("pad-input", options.pad_input, "Pad a short chunk with its edge frames");
}

}  // namespace nnetkit
