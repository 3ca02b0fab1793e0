#pragma once

// The flags of a speech model. A folder's model.conf sets some, and a caller may override any.

#include "matrix/options/flag-set.h"
#include "speech/recognizer.h"
#include "speech/search/search.h"

namespace nnetkit {

/// What model.conf may set, under Kaldi's names.
struct DecodingOptions {
  void Register(FlagSet &flags);

  SearchLimits search = {.acoustic_scale = 0.1f};
  EndpointRules endpoints;
  std::string silence_phones;
  int32 frame_subsampling_factor = 1;
  int32 frames_per_chunk = 24;
  float silence_weight = 0.001f;
};

/// What only a caller may set.
struct LoadingOptions {
  void Register(FlagSet &flags);

  std::string graph;
  std::string extra_words;
  float extra_word_probability = 1e-4f;
  float strict_margin = 5;
  std::string precision;
  int32 num_threads = 0;
};

/// What each of a model's recognisers may have of its own.
struct RecognizerFlags {
  void Register(FlagSet &flags);

  Grammar::Options grammar;
  int32 alternatives = 0;
};

/// For a tool: adds a speech model's flags to its own, and hands on those that were given.
class SpeechModelFlags {
 public:
  explicit SpeechModelFlags(FlagSet &flags);

  /// Once the flags are set: the words for SpeechModel.
  std::vector<std::string> Given() const;
  int32 NumThreads() const { return loading_.num_threads; }

 private:
  const FlagSet &flags_;
  DecodingOptions decoding_;
  LoadingOptions loading_;
};

}  // namespace nnetkit
