#include "bin/feature-flags.h"

#include <cfloat>

#include "matrix/error.h"

namespace nnetkit {
namespace {

void RegisterFrames(CommandLine &command, FeatureOptions &options) {
  using enum WindowType;
  command.Flag("dither", options.dither, 0, FLT_MAX, "Deviation of the noise added to samples");
  command.Flag("srand", options.seed, "Seed of the dither");
  command.Flag("sample-frequency", options.sample_frequency, 1, 1e7, "Of the audio (Hz)");
  command.Flag("frame-length", options.frame_length, "In ms");
  command.Flag("frame-shift", options.frame_shift, "In ms");
  command.Flag("snip-edges", options.snip_edges, "Only frames that fit; else mirror the ends");
  command.Flag("remove-dc-offset", options.remove_dc_offset, "Subtract each frame's mean");
  command.Flag("preemphasis-coefficient", options.preemphasis, 0, 1, "c in x[i] - c x[i-1]");
  command.Choice("window-type", options.window,
                 {{"povey", kPovey},
                  {"hamming", kHamming},
                  {"hanning", kHanning},
                  {"rectangular", kRectangular},
                  {"sine", kSine},
                  {"blackman", kBlackman}},
                 "The window");
  command.Flag("blackman-coeff", options.blackman_coeff, "The constant term of that window");
  command.Flag("round-to-power-of-two", options.round_to_power_of_two, "Pad frames for the FFT");
}

void RegisterSpectrum(CommandLine &command, FeatureOptions &options) {
  command.Choice("type", options.type,
                 {{"fbank", FeatureType::kFbank}, {"mfcc", FeatureType::kMfcc}}, "The features");
  command.Flag("num-mel-bins", options.mel.num_bins, "Number of mel filters");
  command.Flag("low-freq", options.mel.low_freq, "Lower end of the filters (Hz)");
  command.Flag("high-freq", options.mel.high_freq, "Upper end (Hz); up to 0, counted from Nyquist");
  command.Flag("vtln-warp", options.vtln_warp, "VTLN warp factor");
  command.Flag("vtln-low", options.mel.vtln_low, "Lower knee of the VTLN warp (Hz)");
  command.Flag("vtln-high", options.mel.vtln_high,
               "Upper knee (Hz); below 0, counted from Nyquist");
  command.Flag("raw-energy", options.raw_energy, "Take the energy before pre-emphasis and window");
  command.Flag("energy-floor", options.energy_floor, "Least energy, before the logarithm");
  command.Flag("htk-compat", options.htk_compat, "Put energy, or C0 times sqrt(2), last");
  command.Flag("use-power", options.use_power, "fbank: filter power, not magnitude");
  command.Flag("use-log-fbank", options.use_log_fbank, "fbank: take the logarithm");
  command.Flag("num-ceps", options.num_ceps, "mfcc: number of cepstra, with C0");
  command.Flag("cepstral-lifter", options.cepstral_lifter, "mfcc: Q of the lifter; 0 for none");
}

void RegisterNormalization(CommandLine &command, FeatureOptions &options) {
  using enum CmvnScope;
  command.Choice(
      "cmvn", options.cmvn,
      {{"none", kNone}, {"utterance", kUtterance}, {"speaker", kSpeaker}, {"sliding", kSliding}},
      "Subtract the mean of");
  command.Flag("norm-vars", options.norm_vars, "With --cmvn, also divide by the deviation");
  command.Flag("cmn-window", options.cmn_window.frames, 1, INT32_MAX,
               "sliding: frames in the window");
  command.Flag("min-cmn-window", options.cmn_window.min_frames, 1, INT32_MAX,
               "sliding: frames in the first windows, if not centred");
  command.Flag("center", options.cmn_window.center, "sliding: centre the window on the frame");
}

void RegisterVad(CommandLine &command, VadOptions &options) {
  command.Flag("vad-energy-threshold", options.energy_threshold,
               "A frame is loud above this log energy");
  command.Flag("vad-energy-mean-scale", options.energy_mean_scale, 0, FLT_MAX,
               "The share of the mean log energy that is added to the threshold");
  command.Flag("vad-frames-context", options.frames_context, 0, INT32_MAX,
               "Frames on each side that vote");
  command.Flag("vad-proportion-threshold", options.proportion_threshold, 0, 1,
               "The share of them that must be loud");
}

}  // namespace

void FeatureFlags::Register(CommandLine &command) {
  RegisterFrames(command, options_);
  RegisterSpectrum(command, options_);
  RegisterNormalization(command, options_);
  RegisterVad(command, vad_options_);
  command.Flag("use-energy", use_energy_,
               "fbank: add log energy. mfcc, where the default is true: put it in place of C0");
  command.Flag("subtract-mean", subtract_mean_, "The same as --cmvn=utterance");
  command.Flag("vad", vad_, "After normalising, keep only the voiced frames");
  command.Choice("output-format", kaldi_format_, {{"kaldi", true}}, "HTK files are not written");
  command.Ignore({"debug-mel", "max-feature-vectors"});
}

FeatureOptions FeatureFlags::Options(const CommandLine &command) const {
  FeatureOptions options = options_;
  if (command.Given("use-energy")) options.use_energy = use_energy_;
  if (vad_) options.vad = vad_options_;
  if (subtract_mean_) {
    if (options.cmvn != CmvnScope::kNone) Fail("give --subtract-mean or --cmvn, not both");
    options.cmvn = CmvnScope::kUtterance;
  }

  const auto needs = [&](std::initializer_list<const char *> flags, bool met, const char *what) {
    for (const char *flag : flags) {
      if (!met && command.Given(flag)) Fail("--{} needs {}", flag, what);
    }
  };
  const bool mfcc = options.type == FeatureType::kMfcc;
  needs({"num-ceps", "cepstral-lifter"}, mfcc, "--type=mfcc");
  needs({"use-power", "use-log-fbank"}, !mfcc, "--type=fbank");
  needs({"cmn-window", "min-cmn-window", "center"}, options.cmvn == CmvnScope::kSliding,
        "--cmvn=sliding");
  needs({"norm-vars"}, !options.norm_vars || options.cmvn != CmvnScope::kNone, "--cmvn");
  needs({"vad-energy-threshold", "vad-energy-mean-scale", "vad-frames-context",
         "vad-proportion-threshold"},
        vad_, "--vad");
  return options;
}

}  // namespace nnetkit
