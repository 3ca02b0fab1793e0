#pragma once

// Kaldi's online normalisation: by the last frames, filled up with a speaker's and then with global
// statistics while there are too few.

#include <string>
#include <vector>

#include "matrix/matrix.h"

namespace nnetkit {

/// Sums over frames, of each column and of its square.
struct FrameSums {
  /// From a matrix of two rows: the sums and then the count; the squares and then 0.
  static FrameSums Read(const std::string &rxfilename);

  int32 Dim() const { return static_cast<int32>(sums.size()); }
  void Add(ConstVectorView frame, double weight);
  /// Adds `other`, scaled so that it counts as at most `frames`.
  void AddAtMost(const FrameSums &other, double frames);

  double count = 0;
  std::vector<double> sums;
  std::vector<double> squares;
};

struct OnlineCmvnOptions {
  /// Sets the options in a file such as online_cmvn.conf.
  void Read(const std::string &rxfilename);

  int32 window = 600;
  int32 speaker_frames = 600;
  int32 global_frames = 200;
  bool norm_means = true;
  bool norm_vars = false;
};

class OnlineCmvn {
 public:
  /// `global` must outlive it. `speaker` is of that speaker's earlier utterances.
  OnlineCmvn(const OnlineCmvnOptions &options, const FrameSums &global, FrameSums speaker = {});

  /// Takes the next frames, and returns them normalised.
  Matrix Apply(ConstMatrixView features);
  /// The speaker's sums, with the frames so far.
  FrameSums Speaker() const;

 private:
  OnlineCmvnOptions options_;
  const FrameSums &global_;
  FrameSums speaker_;
  FrameSums utterance_;
  FrameSums window_;
  Vector recent_;  ///< A ring of the window's frames.
  int64 num_frames_ = 0;
};

}  // namespace nnetkit
