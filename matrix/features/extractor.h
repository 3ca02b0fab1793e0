#pragma once

// From frames of samples to rows of features: dither, window, spectrum, mel filters and cepstra.

#include <complex>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "matrix/features/features.h"

struct kiss_fftr_state;

namespace nnetkit {

/// Triangular filters, evenly spaced on the scale mel(f) = 1127 ln(1 + f / 700).
class MelBanks {
 public:
  /// `warp` is the factor of vocal tract length normalisation; 1 is none.
  MelBanks(const MelOptions &options, float sample_rate, int32 fft_size, float warp);

  /// `spectrum` has fft_size / 2 bins or more.
  void Apply(ConstVectorView spectrum, VectorView energies) const;

 private:
  struct Filter {
    int32 first = 0;
    Vector weights;
  };

  std::vector<Filter> filters_;
};

/// Filterbank or MFCC features. Holds scratch space, so it serves one thread.
class FeatureExtractor {
 public:
  explicit FeatureExtractor(const FeatureOptions &options);

  /// A signal of which the first samples may be gone.
  struct Tail {
    ConstVectorView samples;
    int64 dropped = 0;
  };

  int32 Dim() const;
  /// Of a signal that ends after so many samples; and of one that may go on.
  int64 NumFrames(int64 samples) const;
  int64 NumWholeFrames(int64 samples) const;
  /// No frame from `index` on reads a sample before this one, even in a mirror.
  int64 FirstNeededSample(int64 index) const { return FirstSample(index) - length_; }

  /// A row for each frame; none if the signal is too short.
  Matrix Compute(ConstVectorView signal, float warp = 1);
  /// The frames [first, end).
  Matrix Compute(Tail signal, int64 first, int64 end, float warp);

 private:
  int64 FirstSample(int64 index) const;
  void LoadFrame(Tail signal, int64 index);
  /// Returns the log of the frame's energy.
  float ShapeFrame();
  void ComputeSpectrum();
  void ComputeRow(const MelBanks &banks, VectorView row);

  FeatureOptions options_;
  bool use_energy_;
  int32 length_;
  int32 shift_;
  Vector window_;
  Matrix cosines_;                   ///< The liftered DCT, num_ceps x num_bins.
  std::map<float, MelBanks> banks_;  ///< By warp factor.
  std::shared_ptr<kiss_fftr_state> fft_;
  Vector frame_;  ///< Padded with zeros to the size of the FFT.
  std::vector<std::complex<float>> bins_;
  Vector spectrum_;
  Vector mel_;
};

/// White noise that depends only on `seed` and `key`, so that shards and reruns agree.
class Dither {
 public:
  Dither(float deviation, int32 seed, const std::string &key = "");

  void AddTo(VectorView signal);

 private:
  float deviation_;
  std::mt19937_64 random_;
};

}  // namespace nnetkit
