#pragma once

// Online i-vectors for a table of features, speaker by speaker.

#include "speech/ivector/online-ivectors.h"

namespace nnetkit {

/// Named as the flags of nnet-extract-ivectors.
struct IvectorTableOptions {
  bool repeat = false;
  std::string weights;
  int32 length_tolerance = 0;
};

/// Opens all its inputs when it is made, and does the work in Run.
class SpeakerIvectors {
 public:
  SpeakerIvectors(const IvectorOptions &options, IvectorTableOptions tables,
                  const std::string &spk2utt_rspecifier, const std::string &features_rspecifier);

  void Run(const std::function<void(const std::string &key, ConstMatrixView ivectors, int32 frames)>
               &done,
           const std::function<void(const std::string &key, std::string_view reason)> &skipped);

 private:
  IvectorExtractor extractor_;
  IvectorTableOptions options_;
  std::vector<std::vector<std::string>> speakers_;  ///< Each one's utterances.
  RandomAccessReader<Matrix> features_;
  std::optional<RandomAccessReader<Vector>> weights_;
};

}  // namespace nnetkit
