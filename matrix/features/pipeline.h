#pragma once

// The whole way from a table of audio to normalised features.

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "matrix/features/extractor.h"
#include "matrix/features/normalization.h"
#include "matrix/features/utterances.h"
#include "matrix/io/table.h"

namespace nnetkit {

/// Named as the flags of nnet-make-feats, whose help explains them.
struct PipelineOptions {
  UtteranceOptions utterances;
  Shard shard;
  float min_duration = 0;
  bool allow_downsample = false;
  bool allow_upsample = false;
  FeatureOptions features;
  std::string vtln_map;
  std::string utt2spk;
};

/// Opens all its inputs when it is made, and does the work in Run.
class FeaturePipeline {
 public:
  struct Listener {
    std::function<void(const std::string &key, std::string_view reason)> skipped;
    std::function<void(const std::string &key, double seconds, int32 frames)> computed;
    /// With per-speaker statistics, this is called only after everything is computed.
    std::function<void(const std::string &key, ConstMatrixView features)> finished;
  };

  FeaturePipeline(const std::string &wav_rspecifier, PipelineOptions options);

  std::optional<int64> Size() const { return reader_.Size(); }
  void Run(const Listener &listener);

 private:
  bool InShard(const std::string &key, int64 recording);
  std::string SpeakerOf(const std::string &key);
  /// Why it cannot, or nothing.
  std::string MatchSampleRate(Utterance &utterance) const;
  /// The features of the next utterance that has any, before normalisation.
  std::optional<TableEntry<Matrix>> Next(const Listener &listener);
  void RunBySpeaker(const Listener &listener);

  PipelineOptions options_;
  bool permissive_;
  FeatureExtractor extractor_;
  std::unique_ptr<RandomAccessReader<std::string>> utt2spk_;
  std::unique_ptr<RandomAccessReader<float>> warps_;
  std::map<std::string, std::string> speakers_;
  std::map<std::string, int64> speaker_numbers_;
  std::map<std::string, CmvnStats> speaker_stats_;
  UtteranceReader reader_;
};

}  // namespace nnetkit
