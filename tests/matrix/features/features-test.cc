#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <numbers>
#include <random>

#include "matrix/features/extractor.h"
#include "matrix/features/normalization.h"
#include "matrix/features/resampler.h"
#include "matrix/features/wave.h"

namespace nnetkit {
namespace {

using Catch::Contains;
using std::numbers::pi;

Vector Tone(double hertz, int32 rate, int32 samples) {
  Vector signal(samples);
  for (int32 i = 0; i < samples; ++i)
    signal[i] = static_cast<float>(1000 * std::sin(2 * pi * hertz * i / rate));
  return signal;
}

Vector Noise(int32 samples, const std::string &key = "noise") {
  Vector signal(samples);
  Dither(100, 0, key).AddTo(signal);
  return signal;
}

/// Log mel energies of one frame with the default options, from the definition and a plain DFT.
Vector ReferenceFbank(const Vector &frame) {
  const auto mel = [](double hertz) { return 1127 * std::log(1 + hertz / 700); };
  double mean = 0;
  for (const float sample : frame) mean += sample / 400.0;
  Vector energies(23);
  for (int bin = 0; bin < 256; ++bin) {
    std::complex<double> sum;
    for (int i = 0; i < 400; ++i) {
      const double sample = (frame[i] - mean) - 0.97 * (frame[std::max(i - 1, 0)] - mean);
      sum +=
          sample * std::pow(std::sin(pi * i / 399), 1.7) * std::polar(1.0, -2 * pi * bin * i / 512);
    }
    const double place = 24 * (mel(bin * 16000.0 / 512) - mel(20)) / (mel(8000) - mel(20));
    for (int k = 0; k < 23; ++k) {
      energies[k] +=
          static_cast<float>(std::max(0.0, 1 - std::abs(place - k - 1)) * std::norm(sum));
    }
  }
  for (float &energy : energies) energy = std::log(energy);
  return energies;
}

Vector RowOf(const Matrix &matrix, int32 r) { return {matrix.Row(r).begin(), matrix.Row(r).end()}; }

TEST_CASE("Filterbanks and MFCCs follow their definitions", "[features]") {
  const Vector signal = Noise(800);
  const Vector reference = ReferenceFbank({signal.begin() + 160, signal.begin() + 560});
  const Matrix fbank = FeatureExtractor({}).Compute(signal);
  REQUIRE(fbank.NumRows() == 3);
  CHECK_THAT(RowOf(fbank, 1), Catch::Matchers::Approx(reference).margin(1e-3));

  const Matrix mfcc =
      FeatureExtractor({.type = FeatureType::kMfcc, .use_energy = false}).Compute(signal);
  for (int k = 0; k < 13; ++k) {
    double sum = 0;
    for (int n = 0; n < 23; ++n) sum += reference[n] * std::cos(pi * k * (n + 0.5) / 23);
    const double scale = std::sqrt((k == 0 ? 1.0 : 2.0) / 23) * (1 + 11 * std::sin(pi * k / 22));
    CHECK(mfcc(1, k) == Approx(scale * sum).margin(1e-2));
  }
}

TEST_CASE("Frames, energy and silence at the edges", "[features]") {
  CHECK(FeatureExtractor({}).Compute(Noise(399)).NumRows() == 0);
  const Vector clip = Noise(130);
  Vector mirrored(clip.rbegin() + 10, clip.rend());  // The frame starts at sample -120.
  mirrored.insert(mirrored.end(), clip.begin(), clip.end());
  mirrored.insert(mirrored.end(), clip.rbegin(), clip.rend());
  mirrored.insert(mirrored.end(), clip.begin(), clip.begin() + 20);
  CHECK(RowOf(FeatureExtractor({.snip_edges = false}).Compute(clip), 0) ==
        RowOf(FeatureExtractor({}).Compute(mirrored), 0));

  FeatureExtractor last({.use_energy = true, .htk_compat = true});
  CHECK(last.Compute(Tone(1000, 16000, 400))(0, 23) == Approx(std::log(400 * 1e6 / 2)));
  CHECK_THAT(RowOf(last.Compute(Vector(400)), 0),
             Catch::Matchers::Approx(Vector(24, std::log(0x1p-23f))));
  CHECK_THROWS_WITH(FeatureExtractor({.frame_shift = 0.01f}), Contains("--frame-shift"));
  CHECK_THROWS_WITH(FeatureExtractor({.mel = {.high_freq = 9000}}), Contains("--high-freq"));
}

TEST_CASE("A warp factor moves the filters", "[features]") {
  FeatureExtractor extractor({.mel = {.num_bins = 60}});
  const auto loudest = [&](double hertz, float warp) {
    const Vector row = RowOf(extractor.Compute(Tone(hertz, 16000, 400), warp), 0);
    return std::ranges::max_element(row) - row.begin();
  };
  CHECK(loudest(2000, 0.8f) == loudest(1600, 1));
  CHECK(loudest(2000, 0.8f) < loudest(2000, 1));
}

TEST_CASE("Resampling keeps a low tone and removes one above the new Nyquist", "[features]") {
  for (const int32 rate : {8000, 11025, 44100}) {
    const Vector result = Resampler(16000, rate).Advance(Tone(440, 16000, 1600), true);
    REQUIRE(std::ssize(result) == (rate + 9) / 10);
    const Vector expected = Tone(440, rate, rate / 10);
    for (int i = 100; i < 700; i += 37) CHECK(result[i] == Approx(expected[i]).margin(5));
  }
  CHECK(std::abs(Resampler(16000, 8000).Advance(Tone(7000, 16000, 1600), true)[401]) < 5);
}

TEST_CASE("A stream of samples gives the features of the whole signal", "[features]") {
  std::mt19937 random(GENERATE(range(0, 200)));
  const auto below = [&](int32 limit) { return static_cast<int32>(random() % limit); };
  const FeatureOptions options = {.type = below(2) ? FeatureType::kMfcc : FeatureType::kFbank,
                                  .sample_frequency = 8000,
                                  .frame_length = 20 + 0.125f * static_cast<float>(below(80)),
                                  .frame_shift = 5 + 0.125f * static_cast<float>(below(300)),
                                  .snip_edges = below(2) == 0,
                                  .cmvn = below(2) ? CmvnScope::kSliding : CmvnScope::kNone,
                                  .norm_vars = below(2) == 0,
                                  .cmn_window = {1 + below(9), 1 + below(12), below(2) == 0}};
  Vector signal(below(below(2) ? 6000 : 400));
  for (float &sample : signal) sample = static_cast<float>(below(2000));

  FeatureStream stream(options);
  Vector streamed;
  const auto keep = [&](const Matrix &frames) {
    REQUIRE(frames.NumCols() == stream.Dim());
    streamed.insert(streamed.end(), frames.View().data, frames.View().data + frames.View().Size());
  };
  for (ConstVectorView rest = signal; !rest.empty();) {
    const size_t size = std::min<size_t>(rest.size(), below(500));
    keep(stream.Accept(rest.first(size)));
    rest = rest.subspan(size);
  }
  keep(stream.Finish());
  const Matrix whole = ComputeFeatures(signal, options);
  CHECK(streamed == Vector(whole.View().data, whole.View().data + whole.View().Size()));
  CHECK_THROWS_WITH(stream.Finish(), Catch::Contains("finished"));
}

TEST_CASE("A frame is voiced if enough of its neighbours are loud", "[features]") {
  const Vector energies = {9, 0, 0, 0, 9, 0, 9, 9, 0};  // Their mean is 4.
  const ConstMatrixView column = {energies.data(), 9, 1, 1};
  CHECK(VoicedFrames(column, {}) == std::vector{0, 4, 6, 7});
  CHECK(VoicedFrames(column, {.energy_mean_scale = 1}).empty());
  CHECK(VoicedFrames(column, {5, 0.5f, 1, 0.5f}) == std::vector{0, 5, 6, 7, 8});
}

TEST_CASE("Dither has its deviation, and depends on the key", "[features]") {
  double sum = 0, squares = 0;
  for (const float sample : Noise(20000)) sum += sample, squares += sample * sample;
  CHECK(sum / 20000 == Approx(0).margin(3));
  CHECK(std::sqrt(squares / 20000) == Approx(100).margin(2));
  CHECK(Noise(9, "a") == Noise(9, "a"));
  CHECK(Noise(9, "a") != Noise(9, "b"));
}

TEST_CASE("Mean and variance are normalised over the right frames", "[features]") {
  const Vector ramp = {1e4, 1e4 + 1, 1e4 + 2, 1e4 + 3, 1e4 + 4, 1e4 + 5};
  const ConstMatrixView column = AsRow(ramp).Reshaped(1);
  const auto check = [](const Matrix &result, const Vector &expected) {
    CHECK_THAT(Vector(result.View().data, result.View().data + 6),
               Catch::Matchers::Approx(expected).margin(1e-3));
  };
  check(SlidingCmvn({3, 1, true}, false).Advance(column, true), {-1, 0, 0, 0, 0, 1});
  check(SlidingCmvn({2, 2, false}, false).Advance(column, true), {-0.5, 0.5, 1, 1, 1, 1});
  check(SlidingCmvn({1, 1, false}, true).Advance(column, true), {0, 1, 1, 1, 1, 1});

  CmvnStats stats;
  stats.Add(column.RowRange(0, 1));
  stats.Add(column.RowRange(4, 1));
  Matrix scaled(column);
  stats.Apply(scaled, true);
  check(scaled, {-1, -0.5, 0, 0.5, 1, 1.5});
}

}  // namespace
}  // namespace nnetkit
