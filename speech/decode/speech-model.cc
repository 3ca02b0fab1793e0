// The public face of a loaded folder.

#include "matrix/error.h"
#include "speech/decode/score-stream.h"
#include "speech/model/parts.h"

namespace nnetkit {

SpeechModel::SpeechModel(const std::string &folder, const std::vector<std::string> &flags)
    : parts_(Guarded([&] { return std::make_shared<const SpeechParts>(folder, flags); })) {}

float SpeechModel::SampleRate() const { return parts_->acoustics.features.sample_frequency; }

int32 SpeechModel::FindWord(std::string_view word) const {
  return Guarded([&] { return parts_->language.Id(word); });
}

SpeechModel::NetworkInput SpeechModel::ComputeInput(ConstVectorView samples, float sample_rate,
                                                    int32 ivector_period) const {
  return Guarded([&] {
    if (ivector_period < 1)
      Fail("the i-vectors' period must be at least 1, got {}", ivector_period);
    const Acoustics &acoustics = parts_->acoustics;
    NetworkInput input = {ComputeFeatures(samples, AtRate(acoustics.features, sample_rate))};
    if (SpeakerMemory stranger; acoustics.ivectors) {
      input.ivectors =
          ExtractIvectors(*acoustics.ivectors, input.features, ivector_period, {}, stranger);
    }
    if (acoustics.global_cmvn) {
      input.features =
          OnlineCmvn(acoustics.cmvn_options, *acoustics.global_cmvn).Apply(input.features);
    }
    return input;
  });
}

}  // namespace nnetkit
