#pragma once

// The half of a model's folder that turns audio into scores: its options, features, i-vector
// extractor and network.

#include <optional>

#include "matrix/features/features.h"
#include "nnet/prepared-model.h"
#include "speech/ivector/extractor.h"
#include "speech/model/folder.h"
#include "speech/model/options.h"
#include "speech/search/phones.h"

namespace nnetkit {

struct Acoustics {
  /// `flags` are those of DecodingOptions and LoadingOptions, and override the folder's.
  Acoustics(const std::string &path, const std::vector<std::string> &flags);

  /// Of one of the network's outputs.
  double FrameSeconds() const {
    return 0.001 * features.frame_shift * decoding.frame_subsampling_factor;
  }

  LoadingOptions loading;
  ModelFolder folder;
  DecodingOptions decoding;
  FeatureOptions features;
  /// With a value, the network's input is normalised online.
  std::optional<FrameSums> global_cmvn;
  OnlineCmvnOptions cmvn_options;
  std::optional<IvectorExtractor> ivectors;
  std::optional<PreparedModel> network;
  Transitions transitions;
  Phones phones;
};

}  // namespace nnetkit
