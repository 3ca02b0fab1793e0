#pragma once

// Filterbank and MFCC features, from a whole signal or as its samples arrive. Samples have the
// range of 16-bit integers, as in Kaldi. Everything here throws nnetkit::Error.

#include <memory>
#include <optional>

#include "matrix/exception.h"
#include "matrix/matrix.h"

namespace nnetkit {

enum class FeatureType { kFbank, kMfcc };
enum class WindowType { kPovey, kHamming, kHanning, kRectangular, kSine, kBlackman };
enum class CmvnScope { kNone, kUtterance, kSpeaker, kSliding };

/// In Hz. An upper frequency that is not positive counts down from the Nyquist frequency.
struct MelOptions {
  int32 num_bins = 23;
  float low_freq = 20;
  float high_freq = 0;
  float vtln_low = 100;
  float vtln_high = -500;
};

struct SlidingWindow {
  int32 frames = 600;
  /// At the start, a window that is not centred looks ahead until it has this many frames.
  int32 min_frames = 100;
  bool center = false;
};

/// A frame is loud if its first feature exceeds energy_threshold + energy_mean_scale * that
/// feature's mean. It is voiced if proportion_threshold of those within frames_context are loud.
struct VadOptions {
  float energy_threshold = 5;
  float energy_mean_scale = 0.5f;
  int32 frames_context = 0;
  float proportion_threshold = 0.6f;
};

/// Named as the flags of nnet-make-feats, whose help explains them.
struct FeatureOptions {
  FeatureType type = FeatureType::kFbank;
  float sample_frequency = 16000;
  float frame_length = 25;
  float frame_shift = 10;
  bool snip_edges = true;
  bool remove_dc_offset = true;
  float preemphasis = 0.97f;
  WindowType window = WindowType::kPovey;
  float blackman_coeff = 0.42f;
  bool round_to_power_of_two = true;
  MelOptions mel;
  std::optional<bool> use_energy;  ///< By default, for MFCCs alone.
  bool raw_energy = true;
  float energy_floor = 0;
  bool htk_compat = false;
  bool use_power = true;
  bool use_log_fbank = true;
  int32 num_ceps = 13;
  float cepstral_lifter = 22;
  float dither = 1;
  int32 seed = 0;
  float vtln_warp = 1;
  CmvnScope cmvn = CmvnScope::kNone;  ///< Only the tool knows speakers.
  bool norm_vars = false;
  SlidingWindow cmn_window;
  std::optional<VadOptions> vad;  ///< With a value, only voiced frames are kept.
  /// The rate of the samples, which are then resampled; 0 if it is `sample_frequency`.
  float audio_rate = 0;
};

/// A row for each frame; none if the signal is too short.
Matrix ComputeFeatures(ConstVectorView samples, const FeatureOptions &options = {});

/// Its results, end to end, are those of ComputeFeatures. Its memory is constant. For one thread at
/// a time.
class FeatureStream {
 public:
  /// Refuses the options that need a whole utterance: its own mean, and `vad`.
  explicit FeatureStream(const FeatureOptions &options = {});
  FeatureStream(FeatureStream &&other) noexcept;
  FeatureStream &operator=(FeatureStream &&other) noexcept;
  ~FeatureStream();

  int32 Dim() const;
  /// Takes any number of samples, and returns the frames that are now complete.
  Matrix Accept(ConstVectorView samples);
  /// Ends the signal, and returns the frames that remain.
  Matrix Finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace nnetkit
