#include "matrix/features/feature-flags.h"

#include <algorithm>
#include <cfloat>

#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

void RegisterFrames(FlagSet &flags, FeatureOptions &options) {
  using enum WindowType;
  flags.Flag("dither", options.dither, 0, FLT_MAX, "Deviation of the noise added to samples");
  flags.Flag("srand", options.seed, "Seed of the dither");
  flags.Flag("sample-frequency", options.sample_frequency, 1, 1e7, "Of the audio (Hz)");
  flags.Flag("frame-length", options.frame_length, "In ms");
  flags.Flag("frame-shift", options.frame_shift, "In ms");
  flags.Flag("snip-edges", options.snip_edges, "Only frames that fit; else mirror the ends");
  flags.Flag("remove-dc-offset", options.remove_dc_offset, "Subtract each frame's mean");
  flags.Flag("preemphasis-coefficient", options.preemphasis, 0, 1, "c in x[i] - c x[i-1]");
  flags.Choice("window-type", options.window,
               {{"povey", kPovey},
                {"hamming", kHamming},
                {"hanning", kHanning},
                {"rectangular", kRectangular},
                {"sine", kSine},
                {"blackman", kBlackman}},
               "The window");
  flags.Flag("blackman-coeff", options.blackman_coeff, "The constant term of that window");
  flags.Flag("round-to-power-of-two", options.round_to_power_of_two, "Pad frames for the FFT");
}

void RegisterSpectrum(FlagSet &flags, FeatureOptions &options) {
  flags.Choice("type", options.type, {{"fbank", FeatureType::kFbank}, {"mfcc", FeatureType::kMfcc}},
               "The features");
  flags.Flag("num-mel-bins", options.mel.num_bins, "Number of mel filters");
  flags.Flag("low-freq", options.mel.low_freq, "Lower end of the filters (Hz)");
  flags.Flag("high-freq", options.mel.high_freq, "Upper end (Hz); up to 0, counted from Nyquist");
  flags.Flag("vtln-warp", options.vtln_warp, "VTLN warp factor");
  flags.Flag("vtln-low", options.mel.vtln_low, "Lower knee of the VTLN warp (Hz)");
  flags.Flag("vtln-high", options.mel.vtln_high, "Upper knee (Hz); below 0, counted from Nyquist");
  flags.Flag("raw-energy", options.raw_energy, "Take the energy before pre-emphasis and window");
  flags.Flag("energy-floor", options.energy_floor, "Least energy, before the logarithm");
  flags.Flag("htk-compat", options.htk_compat, "Put energy, or C0 times sqrt(2), last");
  flags.Flag("use-power", options.use_power, "fbank: filter power, not magnitude");
  flags.Flag("use-log-fbank", options.use_log_fbank, "fbank: take the logarithm");
  flags.Flag("num-ceps", options.num_ceps, "mfcc: number of cepstra, with C0");
  flags.Flag("cepstral-lifter", options.cepstral_lifter, "mfcc: Q of the lifter; 0 for none");
}

void RegisterNormalization(FlagSet &flags, FeatureOptions &options) {
  using enum CmvnScope;
  flags.Choice(
      "cmvn", options.cmvn,
      {{"none", kNone}, {"utterance", kUtterance}, {"speaker", kSpeaker}, {"sliding", kSliding}},
      "Subtract the mean of");
  flags.Flag("norm-vars", options.norm_vars, "With --cmvn, also divide by the deviation");
  flags.Flag("cmn-window", options.cmn_window.frames, 1, INT32_MAX,
             "sliding: frames in the window");
  flags.Flag("min-cmn-window", options.cmn_window.min_frames, 1, INT32_MAX,
             "sliding: frames in the first windows, if not centred");
  flags.Flag("center", options.cmn_window.center, "sliding: centre the window on the frame");
}

void RegisterVad(FlagSet &flags, VadOptions &options) {
  flags.Flag("vad-energy-threshold", options.energy_threshold,
             "A frame is loud above this log energy");
  flags.Flag("vad-energy-mean-scale", options.energy_mean_scale, 0, FLT_MAX,
             "The share of the mean log energy that is added to the threshold");
  flags.Flag("vad-frames-context", options.frames_context, 0, INT32_MAX,
             "Frames on each side that vote");
  flags.Flag("vad-proportion-threshold", options.proportion_threshold, 0, 1,
             "The share of them that must be loud");
}

}  // namespace

void FeatureFlags::Register(FlagSet &flags) {
  RegisterFrames(flags, options_);
  RegisterSpectrum(flags, options_);
  RegisterNormalization(flags, options_);
  RegisterVad(flags, vad_options_);
  flags.Flag("use-energy", use_energy_,
             "fbank: add log energy. mfcc, where the default is true: put it in place of C0");
  flags.Flag("subtract-mean", subtract_mean_, "The same as --cmvn=utterance");
  flags.Flag("vad", vad_, "After normalising, keep only the voiced frames");
  flags.Choice("output-format", kaldi_format_, {{"kaldi", true}}, "HTK files are not written");
  flags.Ignore({"debug-mel", "max-feature-vectors"});
}

FeatureOptions FeatureFlags::Options(const FlagSet &flags) const {
  FeatureOptions options = options_;
  if (flags.Given("use-energy")) options.use_energy = use_energy_;
  if (vad_) options.vad = vad_options_;
  if (subtract_mean_) {
    if (options.cmvn != CmvnScope::kNone) Fail("give --subtract-mean or --cmvn, not both");
    options.cmvn = CmvnScope::kUtterance;
  }

  const bool mfcc = options.type == FeatureType::kMfcc;
  RefuseUnless(mfcc, "needs --type=mfcc", flags, {"num-ceps", "cepstral-lifter"});
  RefuseUnless(!mfcc, "needs --type=fbank", flags, {"use-power", "use-log-fbank"});
  RefuseUnless(options.cmvn == CmvnScope::kSliding, "needs --cmvn=sliding", flags,
               {"cmn-window", "min-cmn-window", "center"});
  if (options.norm_vars && options.cmvn == CmvnScope::kNone) Fail("--norm-vars needs --cmvn");
  RefuseUnless(vad_, "needs --vad", flags,
               {"vad-energy-threshold", "vad-energy-mean-scale", "vad-frames-context",
                "vad-proportion-threshold"});
  return options;
}

FeatureOptions ParseFeatureFlags(const std::vector<std::string> &words) {
  FlagSet flags;
  FeatureFlags features;
  float audio_rate = 0;
  bool allow_downsample = true, allow_upsample = true;
  flags.AddStandardFlags();
  features.Register(flags);
  flags.Flag("audio-rate", audio_rate, 1, 1e7, "The rate of the samples, if it is another (Hz)");
  flags.Flag("allow-downsample", allow_downsample, "Resample audio of a higher rate");
  flags.Flag("allow-upsample", allow_upsample, "Resample audio of a lower rate");
  flags.Ignore({"channel", "min-duration"});
  const std::vector<std::string> others = flags.SetFromWords(words);
  if (!others.empty()) Fail("expected a flag, got {}", Quoted(others[0]));

  const auto typed = [&](std::string_view flag) {
    return std::ranges::any_of(words, [&](std::string word) {
      std::ranges::replace(word, '_', '-');
      return word.starts_with(flag);
    });
  };
  for (const char *flag : {"--channel", "--min-duration"}) {
    if (typed(flag)) Fail("{} is for audio files, and cannot act on samples", flag);
  }
  for (const char *flag : {"--allow-downsample", "--allow-upsample"}) {
    if (typed(flag) && audio_rate == 0)
      Fail("{} needs --audio-rate, the rate of the samples", flag);
  }
  FeatureOptions options = features.Options(flags);
  options.audio_rate = audio_rate;
  const bool down = audio_rate > options.sample_frequency;
  if (audio_rate != 0 && audio_rate != options.sample_frequency &&
      !(down ? allow_downsample : allow_upsample)) {
    Fail("the audio is at {} Hz and --sample-frequency is {}, but --allow-{}sample is false",
         audio_rate, options.sample_frequency, down ? "down" : "up");
  }
  return options;
}

FeatureOptions ReadFeatureConfig(const std::string &path, FeatureType type) {
  FlagSet flags;
  FeatureFlags features;
  features.Register(flags);
  flags.Ignore({"allow-downsample", "allow-upsample", "channel", "min-duration"});
  flags.Set(type == FeatureType::kMfcc ? "--type=mfcc" : "--type=fbank");
  flags.SetFromFile(path);
  return InContext(path, [&] { return features.Options(flags); });
}

}  // namespace nnetkit
