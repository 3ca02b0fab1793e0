#include <cfloat>

#include "bin/feature-writer.h"
#include "bin/progress.h"
#include "matrix/error.h"
#include "matrix/features/pipeline.h"

namespace nnetkit {
namespace {

constexpr int32 kMostBins = 10000;

void RegisterAudio(CommandLine &command, PipelineOptions &options) {
  UtteranceOptions &utterances = options.utterances;
  command.Flag("segments", utterances.segments, Role::kFileIn,
               "A file of UTTERANCE RECORDING START END [CHANNEL]");
  command.Flag("min-segment-length", utterances.min_segment_length, "Skip shorter segments (s)");
  command.Flag("max-overshoot", utterances.max_overshoot,
               "Skip segments that end later than this after their recording (s)");
  command.Flag("channel", utterances.channel, -1, INT32_MAX, "From 0; -1 expects mono");
  command.Flag("min-duration", options.min_duration, "Skip shorter utterances (s)");
  command.Flag("allow-downsample", options.allow_downsample, "Resample audio of a higher rate");
  command.Flag("allow-upsample", options.allow_upsample, "Resample audio of a lower rate");
  command.Flag("dither", options.dither, 0, FLT_MAX, "Deviation of the noise added to samples");
  command.Flag("srand", options.seed, "Seed of the dither");
  command.Flag("shard", options.shard,
               "Do only every N-th recording (or speaker, with --cmvn=speaker)");
}

void RegisterFrames(CommandLine &command, FeatureOptions &options) {
  using enum WindowType;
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
  command.Flag("num-mel-bins", options.mel.num_bins, 3, kMostBins, "Number of mel filters");
  command.Flag("low-freq", options.mel.low_freq, "Lower end of the filters (Hz)");
  command.Flag("high-freq", options.mel.high_freq, "Upper end (Hz); up to 0, counted from Nyquist");
  command.Flag("vtln-low", options.mel.vtln_low, "Lower knee of the VTLN warp (Hz)");
  command.Flag("vtln-high", options.mel.vtln_high,
               "Upper knee (Hz); below 0, counted from Nyquist");
  command.Flag("use-energy", options.use_energy,
               "fbank: add log energy. mfcc, where the default is true: put it in place of C0");
  command.Flag("raw-energy", options.raw_energy, "Take the energy before pre-emphasis and window");
  command.Flag("energy-floor", options.energy_floor, "Least energy, before the logarithm");
  command.Flag("htk-compat", options.htk_compat, "Put energy, or C0 times sqrt(2), last");
  command.Flag("use-power", options.use_power, "fbank: filter power, not magnitude");
  command.Flag("use-log-fbank", options.use_log_fbank, "fbank: take the logarithm");
  command.Flag("num-ceps", options.num_ceps, 1, kMostBins, "mfcc: number of cepstra, with C0");
  command.Flag("cepstral-lifter", options.cepstral_lifter, "mfcc: Q of the lifter; 0 for none");
}

void RegisterNormalization(CommandLine &command, PipelineOptions &options) {
  using enum CmvnScope;
  command.Flag("vtln-warp", options.vtln_warp, "VTLN warp factor");
  command.Flag("vtln-map", options.vtln_map, Role::kTableIn,
               "Rspecifier of warp factors, by utterance or speaker");
  command.Flag("utt2spk", options.utt2spk, Role::kTableIn,
               "Rspecifier of speakers, for --cmvn and --vtln-map");
  command.Choice(
      "cmvn", options.cmvn,
      {{"none", kNone}, {"utterance", kUtterance}, {"speaker", kSpeaker}, {"sliding", kSliding}},
      "Subtract the mean of");
  command.Flag("norm-vars", options.norm_vars, "With --cmvn, also divide by the deviation");
  command.Flag("cmn-window", options.window.frames, 1, INT32_MAX, "sliding: frames in the window");
  command.Flag("min-cmn-window", options.window.min_frames, 1, INT32_MAX,
               "sliding: frames in the first windows, if not centred");
  command.Flag("center", options.window.center, "sliding: centre the window on the frame");
}

/// A flag that would silently do nothing is more likely a forgotten --type or --cmvn.
void RefuseIdleFlags(const CommandLine &command, const PipelineOptions &options) {
  const auto needs = [&](std::initializer_list<const char *> flags, bool met, const char *what) {
    for (const char *flag : flags) {
      if (!met && command.Given(flag)) Fail("--{} needs {}", flag, what);
    }
  };
  const bool mfcc = options.features.type == FeatureType::kMfcc;
  needs({"num-ceps", "cepstral-lifter"}, mfcc, "--type=mfcc");
  needs({"use-power", "use-log-fbank"}, !mfcc, "--type=fbank");
  needs({"cmn-window", "min-cmn-window", "center"}, options.cmvn == CmvnScope::kSliding,
        "--cmvn=sliding");
  needs({"norm-vars"}, !options.norm_vars || options.cmvn != CmvnScope::kNone, "--cmvn");
  const bool by_speaker = options.cmvn == CmvnScope::kSpeaker;
  needs({"utt2spk"}, options.utt2spk.empty() || by_speaker || !options.vtln_map.empty(),
        "--cmvn=speaker or --vtln-map");
  if (by_speaker && options.utt2spk.empty()) Fail("--cmvn=speaker needs --utt2spk");
}

void NnetMakeFeats(CommandLine &command) {
  PipelineOptions options;
  FeatureWriterOptions writer_options;
  bool subtract_mean = false, kaldi_format = true;
  std::string utt2dur;
  command.Describe("Computes filterbank or MFCC features from audio.",
                   "--type=mfcc --config=mfcc.conf scp:wav.scp ark,scp:feats.ark,feats.scp");
  RegisterAudio(command, options);
  RegisterFrames(command, options.features);
  RegisterSpectrum(command, options.features);
  RegisterNormalization(command, options);
  writer_options.Register(command);
  command.Flag("subtract-mean", subtract_mean, "The same as --cmvn=utterance");
  command.Flag("write-utt2dur", utt2dur, Role::kTableOut,
               "A wspecifier for the seconds of each utterance");
  command.Choice("output-format", kaldi_format, {{"kaldi", true}}, "HTK files are not written");
  command.Ignore({"debug-mel", "max-feature-vectors"});
  const auto [wavs, feats] = command.Parse("WAV-RSPECIFIER", "FEATS-WSPECIFIER");

  if (!command.Given("use-energy"))
    options.features.use_energy = options.features.type == FeatureType::kMfcc;
  if (subtract_mean && options.cmvn != CmvnScope::kNone)
    Fail("give --subtract-mean or --cmvn, not both");
  if (subtract_mean) options.cmvn = CmvnScope::kUtterance;
  RefuseIdleFlags(command, options);

  FeaturePipeline pipeline(wavs, options);
  FeatureWriter writer(feats, writer_options);
  std::optional<TableWriter<float>> durations;
  if (!utt2dur.empty()) durations.emplace(utt2dur);
  Progress progress(pipeline.Size());
  pipeline.Run({
      .skipped = [&](auto &key, auto reason) { progress.Skip(key, reason); },
      .computed =
          [&](auto &key, double seconds, int32 frames) {
            if (durations) durations->Write(key, static_cast<float>(seconds));
            progress.Add(frames);
          },
      .finished = [&](auto &key, ConstMatrixView features) { writer.Write(key, features); },
  });
  writer.Close();
  if (durations) durations->Close();
  const std::string &segments = options.utterances.segments;
  progress.Finish(segments.empty() ? wavs : segments, options.shard.index > 1);
}

}  // namespace
}  // namespace nnetkit

int main(int argc, char **argv) {
  return nnetkit::RunTool("nnet-make-feats", nnetkit::NnetMakeFeats, argc, argv);
}
