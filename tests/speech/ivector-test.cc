// Online i-vectors of the toy's extractor, against their formula.

#include <catch2/catch.hpp>

#include "matrix/features/features.h"
#include "speech/ivector/online-ivectors.h"
#include "speech/recognizer.h"
#include "tests/speech/toy.h"

namespace nnetkit {
namespace {

IvectorOptions ToyIvectorOptions() {
  const auto file = [](const std::string &name) { return ToyPath("toy/ivector/" + name); };
  return {file("final.mat"),   file("global_cmvn.stats"), file("online_cmvn.conf"),
          file("splice.conf"), file("final.dubm"),        file("final.ie")};
}

Matrix ToyFeatures() {
  return SpeechModel(ToyPath()).ComputeInput(ToySpeech(".UA.AE.EIO.OU."), kToyRate).features;
}

TEST_CASE("An i-vector solves the equation of its frames", "[speech]") {
  // One frame, three times over, projects to x = (1.2, 0.6). Less the mean of 10 that the global
  // statistics give, it lies on the side of the first Gaussian, which alone is selected.
  IvectorOptions options = ToyIvectorOptions();
  options.num_gselect = 1;
  options.posterior_scale = 2;
  Matrix frame(1, 20);
  for (int32 bin = 0; bin < 20; ++bin) frame(0, bin) = bin < 10 ? 2 : 1;
  SpeakerMemory memory;
  const Matrix ivector = ExtractIvectors(IvectorExtractor(options), frame, 10, {}, memory);
  // With M = (1 0; 0.5 1) and P = I:  (I + 2 M'M) v = (5, 0) + 2 M'x  is  (3.5 1; 1 3) v =
  // (8, 1.2).
  CHECK(ivector(0, 0) == Approx(2.4 - 5));
  CHECK(ivector(0, 1) == Approx(-0.4));
}

TEST_CASE("Weights that are revised leave no trace, however the frames arrived", "[speech]") {
  const IvectorExtractor extractor(ToyIvectorOptions());
  const Matrix features = ToyFeatures();
  const int32 frames = features.NumRows();
  Vector weights(frames);
  for (int32 t = 0; t < frames; ++t) weights[t] = t % 3 == 0 ? 0.001f : 1;
  SpeakerMemory memory;
  const Matrix wanted = ExtractIvectors(extractor, features, frames - 1, weights, memory);

  OnlineIvectors online(extractor);
  for (int32 first = 0; first < frames; first += 7) {
    online.Accept(features.View().RowRange(first, std::min(7, frames - first)),
                  first + 7 >= frames);
    for (int64 t = 0; t < online.NumFramesReady(); ++t)
      online.SetWeight(t, static_cast<float>((t + first) % 2));
    online.Ivector();
  }
  const Vector provisional = online.Ivector();
  for (int32 t = 0; t < frames; ++t) online.SetWeight(t, weights[t]);
  CHECK(std::abs(provisional[1] - wanted(1, 1)) > 0.01);
  for (int32 d = 0; d < 2; ++d) CHECK(online.Ivector()[d] == Approx(wanted(1, d)).margin(1e-4));
}

TEST_CASE("Features resample their audio, whole or as it arrives", "[speech]") {
  const float rate = GENERATE(44100.0f, 6000.0f);
  const FeatureOptions options = {.sample_frequency = kToyRate, .dither = 0, .audio_rate = rate};
  const Vector samples = ToySpeech("EEE", rate);
  const Matrix whole = ComputeFeatures(samples, options);
  const Matrix native =
      ComputeFeatures(ToySpeech("EEE"), {.sample_frequency = kToyRate, .dither = 0});
  REQUIRE(whole.NumRows() == native.NumRows());
  const auto peak = std::ranges::max_element(native.Row(5)) - native.Row(5).begin();
  CHECK(whole.Row(5)[peak] == Approx(native.Row(5)[peak]).margin(0.02));

  FeatureStream stream(options);
  int32 row = 0;
  for (size_t at = 0; at < samples.size() + 101; at += 101) {
    const Matrix rows = at < samples.size() ? stream.Accept(ConstVectorView(samples).subspan(
                                                  at, std::min<size_t>(101, samples.size() - at)))
                                            : stream.Finish();
    for (int32 r = 0; r < rows.NumRows(); ++r)
      CHECK(std::ranges::equal(rows.Row(r), whole.Row(row++)));
  }
  CHECK(row == whole.NumRows());
}

}  // namespace
}  // namespace nnetkit
