// Keeps a window's sums, and normalises each frame by them.

#include "speech/ivector/online-cmvn.h"

#include <algorithm>
#include <cmath>

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/options/flag-set.h"

namespace nnetkit {

FrameSums FrameSums::Read(const std::string &rxfilename) {
  const Matrix stats = ReadMatrix(rxfilename);
  const int32 dim = stats.NumCols() - 1;
  if (stats.NumRows() != 2 || dim < 1 || !(stats(0, dim) > 0)) {
    Fail("{}: expected CMVN statistics, which have two rows and a positive count", rxfilename);
  }
  return {stats(0, dim),
          {stats.Row(0).begin(), stats.Row(0).end() - 1},
          {stats.Row(1).begin(), stats.Row(1).end() - 1}};
}

void FrameSums::Add(ConstVectorView frame, double weight) {
  sums.resize(frame.size());
  squares.resize(frame.size());
  count += weight;
  for (size_t c = 0; c < frame.size(); ++c) {
    sums[c] += weight * frame[c];
    squares[c] += weight * frame[c] * frame[c];
  }
}

void FrameSums::AddAtMost(const FrameSums &other, double frames) {
  if (!(frames > 0 && other.count > 0)) return;
  const double scale = std::min(frames / other.count, 1.0);
  sums.resize(other.sums.size());
  squares.resize(other.sums.size());
  count += scale * other.count;
  for (size_t c = 0; c < sums.size(); ++c) {
    sums[c] += scale * other.sums[c];
    squares[c] += scale * other.squares[c];
  }
}

void OnlineCmvnOptions::Read(const std::string &rxfilename) {
  FlagSet flags;
  flags.Flag("cmn-window", window, 1, INT32_MAX, "Frames in the window");
  flags.Flag("speaker-frames", speaker_frames, 0, INT32_MAX, "Most frames from earlier utterances");
  flags.Flag("global-frames", global_frames, 0, INT32_MAX, "Most frames from global statistics");
  flags.Flag("norm-means", norm_means, "Subtract the mean");
  flags.Flag("norm-vars", norm_vars, "Divide by the deviation");
  flags.SetFromFile(rxfilename);
}

OnlineCmvn::OnlineCmvn(const OnlineCmvnOptions &options, const FrameSums &global, FrameSums speaker)
    : options_(options), global_(global), speaker_(std::move(speaker)) {}

Matrix OnlineCmvn::Apply(ConstMatrixView features) {
  constexpr double kVarianceFloor = 1e-20;
  Matrix normalized(features);
  const size_t dim = features.cols;
  FrameSums sums;
  for (int32 r = 0; r < features.rows && options_.norm_means; ++r, ++num_frames_) {
    const VectorView frame = normalized.Row(r);
    if (num_frames_ < options_.window) recent_.resize(recent_.size() + dim);
    const VectorView oldest = VectorView(recent_).subspan(num_frames_ % options_.window * dim, dim);
    if (num_frames_ >= options_.window) window_.Add(oldest, -1);
    std::ranges::copy(frame, oldest.begin());
    window_.Add(frame, 1);
    utterance_.Add(frame, 1);

    sums = window_;
    sums.AddAtMost(speaker_,
                   std::min<double>(options_.window - sums.count, options_.speaker_frames));
    sums.AddAtMost(global_, std::min<double>(options_.window - sums.count, options_.global_frames));
    const double share = 1 / sums.count;
    for (size_t c = 0; c < dim; ++c) {
      const double mean = sums.sums[c] * share;
      frame[c] -= static_cast<float>(mean);
      if (!options_.norm_vars) continue;
      const double variance = std::max(sums.squares[c] * share - mean * mean, kVarianceFloor);
      frame[c] /= static_cast<float>(std::sqrt(variance));
    }
  }
  return normalized;
}

FrameSums OnlineCmvn::Speaker() const {
  FrameSums all = speaker_;
  all.AddAtMost(utterance_, utterance_.count);
  return all;
}

}  // namespace nnetkit
