#include "matrix/features/pipeline.h"

#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>

#include "matrix/error.h"
#include "matrix/features/normalization.h"
#include "matrix/features/resampler.h"
#include "matrix/io/file.h"
#include "matrix/io/specifier.h"

namespace nnetkit {
namespace {

template <class T>
std::unique_ptr<RandomAccessReader<T>> OpenIfGiven(const std::string &rspecifier) {
  if (rspecifier.empty()) return nullptr;
  return std::make_unique<RandomAccessReader<T>>(rspecifier);
}

/// A file without a name, which goes when it is closed or the process dies.
File ScratchFile() {
  const char *folder = std::getenv("TMPDIR");
  std::string path = fmt::format("{}/nnetkit-XXXXXX", folder == nullptr ? "/tmp" : folder);
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  File file(descriptor, path);
  unlink(path.c_str());
  return file;
}

}  // namespace

FeaturePipeline::FeaturePipeline(const std::string &wav_rspecifier, PipelineOptions options)
    : options_(std::move(options)),
      permissive_(Specifier::ForReading(wav_rspecifier).permissive),
      extractor_(options_.features),
      utt2spk_(OpenIfGiven<std::string>(options_.utt2spk)),
      warps_(OpenIfGiven<float>(options_.vtln_map)),
      reader_(wav_rspecifier, options_.utterances,
              [this](const std::string &key, int64 recording) { return InShard(key, recording); }) {
}

bool FeaturePipeline::InShard(const std::string &key, int64 recording) {
  if (options_.features.cmvn != CmvnScope::kSpeaker) return options_.shard.Contains(recording);
  // A speaker stays in one shard, so that sharding does not change the statistics.
  const auto speaker = speaker_numbers_.emplace(SpeakerOf(key), speaker_numbers_.size()).first;
  return options_.shard.Contains(speaker->second);
}

std::string FeaturePipeline::SpeakerOf(const std::string &key) {
  if (!utt2spk_) return key;
  // Each key is asked for more than once, which the table's options may forbid.
  if (const auto known = speakers_.find(key); known != speakers_.end()) return known->second;
  return speakers_.emplace(key, utt2spk_->Value(key)).first->second;
}

std::string FeaturePipeline::MatchSampleRate(Utterance &utterance) const {
  const auto wanted = static_cast<int32>(std::lround(options_.features.sample_frequency));
  if (utterance.sample_rate == wanted) return "";
  const bool down = utterance.sample_rate > wanted;
  if (!(down ? options_.allow_downsample : options_.allow_upsample)) {
    return fmt::format(
        "the audio is at {} Hz but --sample-frequency is {}; change it, or give --allow-{}sample",
        utterance.sample_rate, wanted, down ? "down" : "up");
  }
  if (wanted > Resampler::kLargestUpsampling * utterance.sample_rate) {
    return fmt::format("the audio is at {} Hz, too far below {} to resample", utterance.sample_rate,
                       wanted);
  }
  utterance.samples = Resampler(utterance.sample_rate, wanted).Advance(utterance.samples, true);
  return "";
}

std::optional<TableEntry<Matrix>> FeaturePipeline::Next(const Listener &listener) {
  while (std::optional<Utterance> next = reader_.Next()) {
    Utterance &utterance = *next;
    const std::string &key = utterance.key;
    if (!utterance.fault.empty()) {
      listener.skipped(key, utterance.fault);
      continue;
    }
    const double seconds = static_cast<double>(utterance.samples.size()) / utterance.sample_rate;
    if (seconds < options_.min_duration) {
      listener.skipped(key, fmt::format("its {} s are less than --min-duration", seconds));
      continue;
    }
    if (const std::string objection = MatchSampleRate(utterance); !objection.empty()) {
      if (!permissive_) Fail("utterance {}: {}", key, objection);
      listener.skipped(key, objection);
      continue;
    }
    Matrix features = InContext("utterance " + key, [&] {
      Dither(options_.features.dither, options_.features.seed, key).AddTo(utterance.samples);
      const float warp = warps_ ? warps_->Value(SpeakerOf(key)) : options_.features.vtln_warp;
      return extractor_.Compute(utterance.samples, warp);
    });
    if (features.NumRows() == 0) {
      listener.skipped(key, fmt::format("its {} s are too short for one frame", seconds));
      continue;
    }
    if (options_.features.cmvn == CmvnScope::kSpeaker) speaker_stats_[SpeakerOf(key)].Add(features);
    if (const auto &vad = options_.features.vad; vad && VoicedFrames(features, *vad).empty()) {
      listener.skipped(key, "none of its frames is voiced");
      continue;
    }
    listener.computed(key, seconds, features.NumRows());
    return TableEntry<Matrix>{key, std::move(features)};
  }
  return std::nullopt;
}

void FeaturePipeline::Run(const Listener &listener) {
  if (options_.features.cmvn == CmvnScope::kSpeaker) return RunBySpeaker(listener);
  while (auto entry = Next(listener)) {
    listener.finished(entry->key, NormalizeAndSelect(std::move(entry->value), options_.features));
  }
}

// The features wait on disk for their statistics: the audio may come from a pipe, and is read once.
void FeaturePipeline::RunBySpeaker(const Listener &listener) {
  const File scratch = ScratchFile();
  const std::string archive = fmt::format("ark:/proc/self/fd/{}", scratch.Descriptor());
  TableWriter<Matrix> writer(archive);
  while (const auto entry = Next(listener)) {
    InContext("the scratch file in TMPDIR", [&] { writer.Write(entry->key, entry->value); });
  }
  InContext("the scratch file in TMPDIR", [&] { writer.Close(); });

  SequentialReader<Matrix> reader(archive);
  while (auto entry = reader.Next()) {
    const CmvnStats &stats = speaker_stats_[SpeakerOf(entry->key)];
    listener.finished(entry->key,
                      NormalizeAndSelect(std::move(entry->value), options_.features, stats));
  }
}

}  // namespace nnetkit
