#include "matrix/features/vad.h"

#include <algorithm>

#include "matrix/error.h"

namespace nnetkit {

std::vector<int32> VoicedFrames(ConstMatrixView features, const VadOptions &options) {
  const int64 frames = features.rows, context = options.frames_context;
  if (context < 0) Fail("--vad-frames-context must be at least 0, got {}", context);
  double sum = 0;
  for (int32 t = 0; t < frames; ++t) sum += features(t, 0);
  const double mean = sum / static_cast<double>(std::max<int64>(frames, 1));
  const auto threshold =
      static_cast<float>(options.energy_threshold + options.energy_mean_scale * mean);

  std::vector<int32> loud_before(frames + 1);
  for (int32 t = 0; t < frames; ++t)
    loud_before[t + 1] = loud_before[t] + (features(t, 0) > threshold);
  std::vector<int32> voiced;
  for (int32 t = 0; t < frames; ++t) {
    const int64 first = std::max<int64>(t - context, 0), end = std::min(t + context + 1, frames);
    const auto loud = static_cast<float>(loud_before[end] - loud_before[first]);
    if (loud >= options.proportion_threshold * static_cast<float>(end - first)) voiced.push_back(t);
  }
  return voiced;
}

Matrix NormalizeAndSelect(Matrix features, const FeatureOptions &options,
                          const CmvnStats &speaker) {
  const auto voiced = options.vad ? VoicedFrames(features, *options.vad) : std::vector<int32>();
  if (options.cmvn == CmvnScope::kUtterance) {
    CmvnStats stats;
    stats.Add(features);
    stats.Apply(features, options.norm_vars);
  } else if (options.cmvn == CmvnScope::kSpeaker) {
    speaker.Apply(features, options.norm_vars);
  } else if (options.cmvn == CmvnScope::kSliding) {
    features = SlidingCmvn(options.cmn_window, options.norm_vars).Advance(features, true);
  }
  if (!options.vad) return features;
  int32 kept = 0;
  for (const int32 t : voiced) {
    if (kept < t) std::ranges::copy(features.Row(t), features.Row(kept).begin());
    ++kept;
  }
  features.ResizeRows(kept);
  return features;
}

}  // namespace nnetkit
