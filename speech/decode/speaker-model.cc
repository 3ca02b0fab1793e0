// Reads a speaker model's folder, and computes an utterance's vector.

#include "speech/decode/speaker-model.h"

#include <numeric>

#include "matrix/error.h"
#include "matrix/features/feature-flags.h"
#include "matrix/features/normalization.h"
#include "matrix/io/token-stream.h"
#include "speech/decode/score-stream.h"

namespace nnetkit {

SpeakerModel::SpeakerModel(const std::string &folder)
    : parts_(Guarded([&] { return std::make_shared<const Parts>(folder); })) {}

SpeakerModel::Parts::Parts(const std::string &folder)
    : features(ReadFeatureConfig(folder + "/mfcc.conf", FeatureType::kMfcc)),
      network(folder + "/final.ext.raw", {.num_threads = 1, .use_gpu = "no"}),
      mean(ReadVector(folder + "/mean.vec")),
      transform(ReadMatrix(folder + "/transform.mat")) {
  const int32 dim = network.OutputDim();
  if (FeatureStream(features).Dim() != network.InputDim() || std::ssize(mean) != dim ||
      transform.NumCols() != dim) {
    Fail(
        "{}: mfcc.conf, mean.vec or transform.mat does not fit final.ext.raw, which maps {} values "
        "to {}",
        folder, network.InputDim(), dim);
  }
}

void SpeakerModel::Parts::Describe(ConstVectorView samples, float sample_rate,
                                   std::span<const TimedLabel> path_phones, const Phones &phones,
                                   double frame_seconds, Recognition &result) const {
  constexpr int32 kFewestFrames = 50;
  constexpr SlidingWindow kMeanWindow = {.frames = 300, .center = true};
  Matrix frames = ComputeFeatures(samples, AtRate(features, sample_rate));
  const auto frame_at = [&](int32 output) {
    return std::min<int64>(std::llround(output * frame_seconds * 1000 / features.frame_shift),
                           frames.NumRows());
  };
  int32 count = 0;
  for (const TimedLabel &phone : path_phones) {
    if (phones[phone.label].silence) continue;
    for (int64 t = frame_at(phone.begin); t < frame_at(phone.end); ++t, ++count) {
      if (t != count) std::copy_n(frames.View().Row(t), frames.NumCols(), frames.View().Row(count));
    }
  }
  if (count < kFewestFrames) return;

  const Matrix speech =
      SlidingCmvn(kMeanWindow, false).Advance(frames.View().RowRange(0, count), true);
  Matrix xvector = network.Embed(std::array{speech.View()}, {.min_chunk_size = kFewestFrames});
  std::ranges::transform(xvector.Row(0), mean, xvector.Row(0).begin(), std::minus());
  Vector &vector = result.speaker;
  for (int32 r = 0; r < transform.NumRows(); ++r) {
    vector.push_back(std::inner_product(transform.Row(r).begin(), transform.Row(r).end(),
                                        xvector.Row(0).begin(), 0.0f));
  }
  const float rms =
      std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0f) /
                static_cast<float>(vector.size()));
  for (float &value : vector) value = rms > 0 ? value / rms : 0;
  result.speaker_frames = count;
}

}  // namespace nnetkit
