#include "matrix/features/features.h"

#include <algorithm>
#include <cmath>

#include "matrix/error.h"
#include "matrix/features/extractor.h"
#include "matrix/features/normalization.h"
#include "matrix/features/resampler.h"

namespace nnetkit {
namespace {

void CheckSamples(ConstVectorView samples) {
  const auto bad = std::ranges::find_if(samples, [](float x) { return !std::isfinite(x); });
  if (bad != samples.end()) Fail("sample {} is {}", bad - samples.begin(), *bad);
}

void RefuseSpeakers(const FeatureOptions &options) {
  if (options.cmvn != CmvnScope::kSpeaker) return;
  Fail("--cmvn=speaker needs a table of utterances, as nnet-make-feats has");
}

Resampler ResamplerFor(const FeatureOptions &options) {
  constexpr float kHighestRate = 1e7;
  const float rate = options.audio_rate == 0 ? options.sample_frequency : options.audio_rate;
  if (!(rate >= 1 && rate <= kHighestRate)) {
    Fail("the audio's rate must be from 1 to {} Hz, got {}", kHighestRate, rate);
  }
  return {static_cast<int32>(std::lround(rate)),
          static_cast<int32>(std::lround(options.sample_frequency))};
}

}  // namespace

Matrix ComputeFeatures(ConstVectorView samples, const FeatureOptions &options) {
  return Guarded([&] {
    RefuseSpeakers(options);
    CheckSamples(samples);
    FeatureExtractor extractor(options);
    Vector signal = ResamplerFor(options).Advance(samples, true);
    Dither(options.dither, options.seed).AddTo(signal);
    return NormalizeAndSelect(extractor.Compute(signal, options.vtln_warp), options);
  });
}

class FeatureStream::State {
 public:
  explicit State(const FeatureOptions &options)
      : warp_(options.vtln_warp),
        dither_(options.dither, options.seed),
        extractor_(options),
        resampler_(ResamplerFor(options)) {
    RefuseSpeakers(options);
    if (options.vad || options.cmvn == CmvnScope::kUtterance) {
      Fail("{} needs a mean over the whole utterance, so it cannot stream",
           options.vad ? "--vad" : "--cmvn=utterance");
    }
    if (options.cmvn == CmvnScope::kSliding) cmvn_.emplace(options.cmn_window, options.norm_vars);
  }

  int32 Dim() const { return extractor_.Dim(); }

  Matrix Advance(ConstVectorView samples, bool last) {
    if (finished_) Fail("the stream has finished");
    CheckSamples(samples);
    finished_ = last;
    Vector signal = resampler_.Advance(samples, last);
    dither_.AddTo(signal);
    recent_.insert(recent_.end(), signal.begin(), signal.end());

    const int64 total = dropped_ + std::ssize(recent_);
    const int64 end = last ? extractor_.NumFrames(total) : extractor_.NumWholeFrames(total);
    Matrix features = extractor_.Compute({recent_, dropped_}, next_frame_, end, warp_);
    next_frame_ = end;

    const int64 needed = std::clamp(extractor_.FirstNeededSample(end), dropped_, total);
    recent_.erase(recent_.begin(), recent_.begin() + (needed - dropped_));
    dropped_ = needed;
    return cmvn_ ? cmvn_->Advance(features, last) : std::move(features);
  }

 private:
  float warp_;
  Dither dither_;
  FeatureExtractor extractor_;
  Resampler resampler_;
  std::optional<SlidingCmvn> cmvn_;
  Vector recent_;  ///< The samples after the first `dropped_`.
  int64 dropped_ = 0;
  int64 next_frame_ = 0;
  bool finished_ = false;
};

FeatureStream::FeatureStream(const FeatureOptions &options)
    : state_(Guarded([&] { return std::make_unique<State>(options); })) {}
FeatureStream::FeatureStream(FeatureStream &&other) noexcept = default;
FeatureStream &FeatureStream::operator=(FeatureStream &&other) noexcept = default;
FeatureStream::~FeatureStream() = default;

int32 FeatureStream::Dim() const { return state_->Dim(); }

Matrix FeatureStream::Accept(ConstVectorView samples) {
  return Guarded([&] { return state_->Advance(samples, false); });
}

Matrix FeatureStream::Finish() {
  return Guarded([&] { return state_->Advance({}, true); });
}

}  // namespace nnetkit
