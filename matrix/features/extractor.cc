#include "matrix/features/extractor.h"

#include <kiss_fftr.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <numeric>

#include "matrix/error.h"
#include "matrix/log.h"

namespace nnetkit {
namespace {

double ToMel(double hertz) { return 1127 * std::log1p(hertz / 700); }
double ToHertz(double mel) { return 700 * std::expm1(mel / 1127); }

/// f / warp in the middle of the band, joined by straight lines to its ends, which stay in place.
double Warped(double f, const MelOptions &band, double warp) {
  const double low_knee = band.vtln_low * std::max(warp, 1.0);
  const double high_knee = band.vtln_high * std::min(warp, 1.0);
  if (f >= low_knee && f < high_knee) return f / warp;
  const double knee = f < low_knee ? low_knee : high_knee;
  const double end = f < low_knee ? band.low_freq : band.high_freq;
  return std::lerp(end, knee / warp, (f - end) / (knee - end));
}

MelOptions WithAbsoluteFrequencies(MelOptions band, float nyquist, float warp) {
  if (band.high_freq <= 0) band.high_freq += nyquist;
  if (band.vtln_high < 0) band.vtln_high += nyquist;
  if (band.low_freq < 0 || band.low_freq >= band.high_freq || band.high_freq > nyquist) {
    Fail("--low-freq and --high-freq give {} to {} Hz, which is not a band within 0 to {} Hz",
         band.low_freq, band.high_freq, nyquist);
  }
  if (!(warp > 0) || std::isinf(warp)) Fail("a VTLN warp factor must be positive, got {}", warp);
  if (warp != 1 && !(band.low_freq < band.vtln_low && band.vtln_low < band.vtln_high &&
                     band.vtln_high < band.high_freq)) {
    Fail("--vtln-low and --vtln-high give {} to {} Hz, which is not inside {} to {} Hz",
         band.vtln_low, band.vtln_high, band.low_freq, band.high_freq);
  }
  return band;
}

using std::numbers::pi;

constexpr int32 kLongestFrame = 1 << 20;

int32 ToSamples(float milliseconds, float rate, int32 least, std::string_view flag) {
  const double samples = rate * 0.001 * milliseconds;
  if (!(samples >= least && samples <= kLongestFrame)) {
    Fail("{} is {} ms, or {:.0f} samples; it must be from {} to {} samples", flag, milliseconds,
         std::floor(samples), least, kLongestFrame);
  }
  return static_cast<int32>(samples);
}

int32 CheckedBins(std::string_view flag, int32 count, int32 least) {
  constexpr int32 kMostBins = 10000;
  if (count < least) Fail("{}: must be at least {}, got {}", flag, least, count);
  if (count > kMostBins) Fail("{}: must be at most {}, got {}", flag, kMostBins, count);
  return count;
}

/// `angle` runs from 0 to 2 pi.
double WindowAt(double angle, const FeatureOptions &options) {
  switch (options.window) {
    case WindowType::kPovey:
      return std::pow(0.5 - 0.5 * std::cos(angle), 0.85);
    case WindowType::kHamming:
      return 0.54 - 0.46 * std::cos(angle);
    case WindowType::kHanning:
      return 0.5 - 0.5 * std::cos(angle);
    case WindowType::kSine:
      return std::sin(angle / 2);
    case WindowType::kBlackman:
      return options.blackman_coeff - 0.5 * std::cos(angle) +
             (0.5 - options.blackman_coeff) * std::cos(2 * angle);
    case WindowType::kRectangular:
      break;
  }
  return 1;
}

/// The orthonormal DCT-II, with row k scaled by the lifter 1 + Q/2 sin(pi k / Q).
Matrix CepstralTransform(const FeatureOptions &options) {
  const int32 bins = options.mel.num_bins;
  if (CheckedBins("--num-ceps", options.num_ceps, 1) > bins) {
    Fail("--num-ceps={} is more than --num-mel-bins={}", options.num_ceps, bins);
  }
  const double q = options.cepstral_lifter;
  Matrix cosines(options.num_ceps, bins);
  for (int32 k = 0; k < options.num_ceps; ++k) {
    const double lifter = q == 0 ? 1 : 1 + 0.5 * q * std::sin(pi * k / q);
    const double scale = lifter * std::sqrt((k == 0 && !options.htk_compat ? 1.0 : 2.0) / bins);
    for (int32 n = 0; n < bins; ++n) {
      cosines(k, n) = static_cast<float>(scale * std::cos(pi * k * (n + 0.5) / bins));
    }
  }
  return cosines;
}

float Dot(ConstVectorView a, ConstVectorView b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0f);
}

float FlooredLog(float energy) { return std::log(std::max(energy, FLT_EPSILON)); }

}  // namespace

MelBanks::MelBanks(const MelOptions &options, float sample_rate, int32 fft_size, float warp) {
  const MelOptions band = WithAbsoluteFrequencies(options, sample_rate / 2, warp);
  const auto corner = [&](int32 i) {
    const double mel =
        std::lerp(ToMel(band.low_freq), ToMel(band.high_freq), i / (band.num_bins + 1.0));
    return warp == 1 ? mel : ToMel(Warped(ToHertz(mel), band, warp));
  };
  const double bin_width = double{sample_rate} / fft_size;
  for (int32 i = 0; i < band.num_bins; ++i) {
    const double left = corner(i), peak = corner(i + 1), right = corner(i + 2);
    Filter &filter = filters_.emplace_back();
    filter.first =
        static_cast<int32>(std::clamp<double>(ToHertz(left) / bin_width + 1, 0, 0.5 * fft_size));
    for (int32 bin = filter.first; bin < fft_size / 2; ++bin) {
      const double mel = ToMel(bin * bin_width);
      if (mel >= right) break;
      const double weight = std::min((mel - left) / (peak - left), (right - mel) / (right - peak));
      filter.weights.push_back(static_cast<float>(weight));
    }
  }
  const auto empty = std::ranges::count(filters_, Vector(), &Filter::weights);
  if (empty > 0) {
    Warn(
        "--num-mel-bins={} is too many: {} of the filters fall between two bins of the spectrum, "
        "and give a constant",
        band.num_bins, empty);
  }
}

void MelBanks::Apply(ConstVectorView spectrum, VectorView energies) const {
  std::ranges::transform(filters_, energies.begin(), [&](const Filter &filter) {
    return std::transform_reduce(filter.weights.begin(), filter.weights.end(),
                                 spectrum.begin() + filter.first, 0.0f);
  });
}

FeatureExtractor::FeatureExtractor(const FeatureOptions &options)
    : options_(options),
      use_energy_(options.use_energy.value_or(options.type == FeatureType::kMfcc)),
      length_(ToSamples(options.frame_length, options.sample_frequency, 2, "--frame-length")),
      shift_(ToSamples(options.frame_shift, options.sample_frequency, 1, "--frame-shift")),
      frame_(options.round_to_power_of_two ? std::bit_ceil<uint32>(length_) : length_),
      bins_(frame_.size() / 2 + 1),
      spectrum_(bins_.size()),
      mel_(CheckedBins("--num-mel-bins", options.mel.num_bins, 3)) {
  const auto fft_size = static_cast<int32>(frame_.size());
  if (fft_size % 2 != 0) {
    Fail("--round-to-power-of-two=false needs an even frame length, got {} samples", length_);
  }
  for (int32 i = 0; i < length_; ++i) {
    window_.push_back(static_cast<float>(WindowAt(2 * pi * i / (length_ - 1), options)));
  }
  banks_.try_emplace(1, options.mel, options.sample_frequency, fft_size, 1);
  if (options.type == FeatureType::kMfcc) cosines_ = CepstralTransform(options);
  fft_.reset(kiss_fftr_alloc(fft_size, 0, nullptr, nullptr), kiss_fftr_free);
  if (!fft_) throw std::bad_alloc();
}

int32 FeatureExtractor::Dim() const {
  return options_.type == FeatureType::kMfcc ? options_.num_ceps
                                             : options_.mel.num_bins + use_energy_;
}

int64 FeatureExtractor::FirstSample(int64 index) const {
  return index * shift_ + (options_.snip_edges ? 0 : shift_ / 2 - length_ / 2);
}

int64 FeatureExtractor::NumWholeFrames(int64 samples) const {
  const int64 beyond_first = samples - (FirstSample(0) + length_);
  return beyond_first < 0 ? 0 : 1 + beyond_first / shift_;
}

int64 FeatureExtractor::NumFrames(int64 samples) const {
  return options_.snip_edges ? NumWholeFrames(samples) : (samples + shift_ / 2) / shift_;
}

void FeatureExtractor::LoadFrame(Tail signal, int64 index) {
  const int64 size = signal.dropped + std::ssize(signal.samples);
  const int64 first = FirstSample(index);
  if (first >= 0 && first + length_ <= size) {
    std::copy_n(&signal.samples[first - signal.dropped], length_, frame_.begin());
    return;
  }
  // Mirrored at both ends, the signal repeats every 2 * size samples.
  for (int32 i = 0; i < length_; ++i) {
    const int64 s = ((first + i) % (2 * size) + 2 * size) % (2 * size);
    frame_[i] = signal.samples[(s < size ? s : 2 * size - 1 - s) - signal.dropped];
  }
}

float FeatureExtractor::ShapeFrame() {
  const VectorView frame(frame_.data(), length_);
  const double sum = options_.remove_dc_offset ? std::reduce(frame.begin(), frame.end(), 0.0) : 0;
  const auto mean = static_cast<float>(sum / length_);
  float previous = frame[0] - mean, raw_energy = 0;
  for (int32 i = 0; i < length_; ++i) {
    const float sample = frame[i] - mean;
    raw_energy += sample * sample;
    frame[i] = (sample - options_.preemphasis * previous) * window_[i];
    previous = sample;
  }
  return FlooredLog(
      std::max(options_.raw_energy ? raw_energy : Dot(frame, frame), options_.energy_floor));
}

void FeatureExtractor::ComputeSpectrum() {
  kiss_fftr(fft_.get(), frame_.data(), reinterpret_cast<kiss_fft_cpx *>(bins_.data()));
  std::ranges::transform(bins_, spectrum_.begin(), [](std::complex<float> bin) {
    return bin.real() * bin.real() + bin.imag() * bin.imag();
  });
  if (options_.use_power) return;
  for (float &power : spectrum_) power = std::sqrt(power);
}

void FeatureExtractor::ComputeRow(const MelBanks &banks, VectorView row) {
  const float log_energy = ShapeFrame();
  ComputeSpectrum();
  banks.Apply(spectrum_, mel_);
  if (options_.use_log_fbank) std::ranges::transform(mel_, mel_.begin(), FlooredLog);
  const bool mfcc = options_.type == FeatureType::kMfcc;
  if (mfcc) {
    for (int32 k = 0; k < options_.num_ceps; ++k) row[k] = Dot(cosines_.Row(k), mel_);
  } else {
    std::ranges::copy_backward(mel_, row.end());
  }
  if (use_energy_) row[0] = log_energy;
  if (options_.htk_compat && (mfcc || use_energy_)) std::ranges::rotate(row, row.begin() + 1);
}

Matrix FeatureExtractor::Compute(ConstVectorView signal, float warp) {
  return Compute({signal, 0}, 0, NumFrames(std::ssize(signal)), warp);
}

Matrix FeatureExtractor::Compute(Tail signal, int64 first, int64 end, float warp) {
  if (std::isnan(warp)) Fail("a VTLN warp factor must be positive, got {}", warp);
  const auto fft_size = static_cast<int32>(frame_.size());
  const MelBanks &banks =
      banks_.try_emplace(warp, options_.mel, options_.sample_frequency, fft_size, warp)
          .first->second;
  const int64 frames = end - first;
  if (frames > INT32_MAX) Fail("the signal is too long: {} frames", frames);
  Matrix features(static_cast<int32>(frames), Dim(), Init::kUndefined);
  for (int32 t = 0; t < frames; ++t) {
    LoadFrame(signal, first + t);
    ComputeRow(banks, features.Row(t));
  }
  return features;
}

Dither::Dither(float deviation, int32 seed, const std::string &key) : deviation_(deviation) {
  std::vector<int32> words(key.begin(), key.end());
  words.push_back(seed);
  std::seed_seq sequence(words.begin(), words.end());
  random_.seed(sequence);
}

void Dither::AddTo(VectorView signal) {
  if (deviation_ == 0) return;
  // The sum of a draw's four 16-bit parts is near enough to normal, at a fraction of the cost.
  const float scale = deviation_ * std::numbers::sqrt3_v<float> / 65536;
  for (float &sample : signal) {
    const auto parts = std::bit_cast<std::array<std::uint16_t, 4>>(random_());
    sample +=
        scale * static_cast<float>(std::reduce(parts.begin(), parts.end(), 0) - 2 * UINT16_MAX);
  }
}

}  // namespace nnetkit
