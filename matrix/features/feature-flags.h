#pragma once

// The flags that say how samples become features, for tools, config files, C and Python.

#include "matrix/features/features.h"
#include "matrix/options/flag-set.h"

namespace nnetkit {

class FeatureFlags {
 public:
  void Register(FlagSet &flags);
  /// Once the flags are set. Refuses a flag that would do nothing, which is more likely a forgotten
  /// one.
  FeatureOptions Options(const FlagSet &flags) const;

 private:
  FeatureOptions options_;
  bool use_energy_ = false;
  bool subtract_mean_ = false;
  bool vad_ = false;
  VadOptions vad_options_;
  bool kaldi_format_ = true;
};

/// The options for samples in memory, from flags such as "--audio-rate=44100" and
/// "--config=mfcc.conf". A config file may also have the flags that say how audio files are read.
FeatureOptions ParseFeatureFlags(const std::vector<std::string> &words);

/// From a model's file such as mfcc.conf, which can set nothing but FeatureOptions.
FeatureOptions ReadFeatureConfig(const std::string &path, FeatureType type);

}  // namespace nnetkit
