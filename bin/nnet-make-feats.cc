// nnet-make-feats: features from a table of audio.

#include "bin/feature-writer.h"
#include "bin/progress.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "matrix/features/feature-flags.h"
#include "matrix/features/pipeline.h"

namespace nnetkit {
namespace {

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
  command.Flag("shard", options.shard,
               "Do only every N-th recording (or speaker, with --cmvn=speaker)");
}

void RegisterSpeakers(CommandLine &command, PipelineOptions &options) {
  command.Flag("vtln-map", options.vtln_map, Role::kTableIn,
               "Rspecifier of warp factors, by utterance or speaker");
  command.Flag("utt2spk", options.utt2spk, Role::kTableIn,
               "Rspecifier of speakers, for --cmvn and --vtln-map");
}

void CheckSpeakers(const PipelineOptions &options) {
  const bool by_speaker = options.features.cmvn == CmvnScope::kSpeaker;
  if (by_speaker && options.utt2spk.empty()) Fail("--cmvn=speaker needs --utt2spk");
  if (!by_speaker && !options.utt2spk.empty() && options.vtln_map.empty()) {
    Fail("--utt2spk needs --cmvn=speaker or --vtln-map");
  }
}

}  // namespace

void NnetMakeFeats(CommandLine &command) {
  PipelineOptions options;
  FeatureWriterOptions writer_options;
  FeatureFlags features;
  std::string utt2dur;
  command.Describe("Computes filterbank or MFCC features from audio.",
                   "--type=mfcc --config=mfcc.conf scp:wav.scp ark,scp:feats.ark,feats.scp");
  RegisterAudio(command, options);
  RegisterSpeakers(command, options);
  features.Register(command);
  writer_options.Register(command);
  command.Flag("write-utt2dur", utt2dur, Role::kTableOut,
               "A wspecifier for the seconds of each utterance");
  const auto [wavs, feats] = command.Parse(TableIn("WAV-RSPECIFIER"), TableOut("FEATS-WSPECIFIER"));

  options.features = features.Options(command);
  CheckSpeakers(options);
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
  const std::string &segments = options.utterances.segments;
  progress.Finish(segments.empty() ? wavs : segments, options.shard.index > 1);
  if (durations) durations->Flush();
  writer.Close();
  if (durations) durations->Close();
}

}  // namespace nnetkit
