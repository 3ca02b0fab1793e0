#include "nnet/inference/flags.h"

#include <cstdlib>

#include "nnet/inference/frame-outputs.h"

namespace nnetkit {

void RegisterDeviceFlags(FlagSet &flags, DeviceOptions &options) {
  if (const char *wanted = std::getenv("NNETKIT_PRECISION"); wanted != nullptr && *wanted != 0) {
    options.precision = wanted;
  }
  flags.Flag("use-gpu", options.use_gpu, Role::kText, "yes, no, optional or wait");
  flags.Flag("gpu-index", options.gpu_index, -1, INT32_MAX,
             "Which GPU; -1 for the one with the most free memory");
  flags.Flag("precision", options.precision, Role::kText,
             "Of matrix products: fp32, bf16, tf32 (GPU) or int8 (CPU)");
  flags.Flag("num-threads", options.num_threads, 0, 4096,
             "0 for the cores that the process may use");
}

void RegisterGraphFlags(FlagSet &flags, ComputeOptions &options) {
  flags.Flag("output-node", options.output_node, Role::kText,
             "Take the output of this node, of any kind");
  flags.Flag("optimization.optimize", options.optimize, "Fuse and rearrange the network's steps");
  IgnoreKaldiOptimizationFlags(flags);
}

void RegisterChunkFlags(FlagSet &flags, ComputeOptions &options) {
  flags.Flag("frame-subsampling-factor", options.frame_subsampling_factor,
             "Compute every n-th frame; 3 for most chain models");
  flags.Flag(
      "frames-per-chunk", options.frames_per_chunk, 1, INT32_MAX,
      "If no chunk flag is given, a recurrence sees whole utterances; otherwise the default is 50");
  flags.Flag("extra-left-context", options.extra_left_context, "Further frames before each chunk");
  flags.Flag("extra-right-context", options.extra_right_context, "Further frames after each chunk");
  flags.Flag("extra-left-context-initial", options.extra_left_context_initial,
             "If 0 or more, replaces --extra-left-context for the first chunk");
  flags.Flag("extra-right-context-final", options.extra_right_context_final,
             "If 0 or more, replaces --extra-right-context for the last chunk");
}

void CompleteChunkFlags(const FlagSet &flags, ComputeOptions &options) {
  for (const char *name : {"extra-left-context", "extra-right-context",
                           "extra-left-context-initial", "extra-right-context-final"}) {
    if (flags.Given(name) && options.frames_per_chunk == 0)
      options.frames_per_chunk = kKaldiFramesPerChunk;
  }
}

void RegisterPostProcessingFlags(FlagSet &flags, ComputeOptions &options) {
  flags.Flag("use-priors", options.use_priors, "Subtract the logs of a .mdl's priors");
  flags.Flag("acoustic-scale", options.acoustic_scale, "Then multiply by this");
  flags.Flag("apply-exp", options.apply_exp, "Then take the exponential");
}

void RegisterXvectorFlags(FlagSet &flags, XvectorOptions &options) {
  flags.Flag("chunk-size", options.chunk_size,
             "Average over chunks of this many frames; -1 for all");
  flags.Flag("min-chunk-size", options.min_chunk_size, "A shorter chunk is padded or dropped");
  flags.Flag("pad-input", options.pad_input, "Pad a short chunk with its edge frames");
}

void IgnoreKaldiOptimizationFlags(FlagSet &flags) {
  flags.Ignore({"computation.debug",
                "debug-computation",
                "optimization.allocate-from-other",
                "optimization.allow-left-merge",
                "optimization.allow-right-merge",
                "optimization.backprop-in-place",
                "optimization.consolidate-model-update",
                "optimization.convert-addition",
                "optimization.extend-matrices",
                "optimization.initialize-undefined",
                "optimization.max-deriv-time",
                "optimization.max-deriv-time-relative",
                "optimization.memory-compression-level",
                "optimization.min-deriv-time",
                "optimization.move-sizing-commands",
                "optimization.optimize-row-ops",
                "optimization.propagate-in-place",
                "optimization.remove-assignments",
                "optimization.snip-row-ops",
                "optimization.split-row-ops"});
}

}  // namespace nnetkit
