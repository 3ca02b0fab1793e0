// Turns features into each frame's Gaussians, and weights into changes of the statistics.

#include "speech/ivector/online-ivectors.h"

#include <algorithm>
#include <cmath>

#include "matrix/error.h"

namespace nnetkit {

OnlineIvectors::OnlineIvectors(const IvectorExtractor &extractor, SpeakerMemory memory)
    : extractor_(extractor),
      cmvn_(extractor.CmvnOptions(), extractor.GlobalCmvn(), std::move(memory.cmvn)),
      recent_raw_(0, extractor.FeatureDim()),
      recent_normalized_(0, extractor.FeatureDim()),
      stats_(std::move(memory.stats)) {}

Matrix OnlineIvectors::Splice(Matrix &recent, ConstMatrixView features, bool last) const {
  const int32 dim = recent.NumCols(),
              context = extractor_.LeftContext() + extractor_.RightContext();
  const auto append = [&](ConstMatrixView rows) {
    recent.ResizeRows(recent.NumRows() + rows.rows);
    CopyMatrix(rows, recent.View().RowRange(recent.NumRows() - rows.rows, rows.rows));
  };
  // The first and the last frame are repeated, by views with a stride of 0.
  if (features.rows > 0) {
    if (recent.NumRows() == 0) append({features.data, extractor_.LeftContext(), dim, 0});
    append(features);
  }
  if (last && recent.NumRows() > 0) {
    const Matrix edge(recent.View().RowRange(recent.NumRows() - 1, 1));
    append({edge.View().data, extractor_.RightContext(), dim, 0});
  }
  // Consecutive frames lie end to end, so a spliced frame is just a wider row.
  const int32 count = std::max(recent.NumRows() - context, 0);
  Matrix spliced(ConstMatrixView{recent.View().data, count, (context + 1) * dim, dim});
  recent = Matrix(recent.View().RowRange(count, recent.NumRows() - count));
  return spliced;
}

std::vector<OnlineIvectors::Candidate> OnlineIvectors::BestGaussians(
    ConstVectorView log_likelihoods) const {
  const IvectorOptions &options = extractor_.Options();
  const size_t most = options.num_gselect;
  std::vector<Candidate> best;
  best.reserve(std::min(most, log_likelihoods.size()) + 1);
  float least = -INFINITY;
  for (int32 g = 0; g < std::ssize(log_likelihoods); ++g) {
    if (!(log_likelihoods[g] > least)) continue;
    best.insert(
        std::ranges::upper_bound(best, log_likelihoods[g], std::greater(), &Candidate::likelihood),
        {g, log_likelihoods[g], 0});
    if (best.size() > most) best.pop_back();
    if (best.size() == most) least = best.back().likelihood;
  }
  for (auto candidate = best.rbegin(); candidate != best.rend(); ++candidate) {
    candidate->likelihood = std::exp(candidate->likelihood - best[0].likelihood);
  }
  return best;
}

void OnlineIvectors::Accept(ConstMatrixView features, bool last) {
  const Matrix normalized =
      extractor_.Project(Splice(recent_normalized_, cmvn_.Apply(features), last));
  const Matrix projected = extractor_.Options().normalize_statistics
                               ? normalized
                               : extractor_.Project(Splice(recent_raw_, features, last));
  const Matrix log_likelihoods = extractor_.LogLikelihoods(normalized);
  for (int32 r = 0; r < projected.NumRows(); ++r) {
    frames_.push_back({{projected.Row(r).begin(), projected.Row(r).end()},
                       BestGaussians(log_likelihoods.Row(r))});
  }
}

void OnlineIvectors::SetWeight(int64 index, float weight) {
  Frame &frame = frames_[index - first_open_];
  if (std::exchange(frame.weight, weight) == weight) return;

  // A frame of little weight is worth fewer Gaussians.
  const IvectorOptions &options = extractor_.Options();
  const float least = weight == 0 ? 1 : std::min(0.99f, options.min_post / std::abs(weight));
  std::vector<Candidate> &candidates = frame.candidates;
  size_t count = 0;
  float total = 0;
  for (; count < candidates.size() && candidates[count].likelihood > least; ++count) {
    total += candidates[count].likelihood;
  }
  for (const float bar = least * total; count > 1 && candidates[count - 1].likelihood < bar;) {
    total -= candidates[--count].likelihood;
  }

  for (size_t i = 0; i < candidates.size(); ++i) {
    auto &[gaussian, likelihood, counted] = candidates[i];
    const float wanted = i < count ? options.posterior_scale * weight * likelihood / total : 0;
    const float change = wanted - std::exchange(counted, wanted);
    if (change == 0) continue;
    auto sums = std::ranges::find(changes_, gaussian, &IvectorExtractor::GaussianSums::gaussian);
    if (sums == changes_.end())
      sums = changes_.insert(sums, {gaussian, 0, Vector(frame.projected.size())});
    sums->count += change;
    for (size_t c = 0; c < frame.projected.size(); ++c)
      sums->frames[c] += change * frame.projected[c];
  }
}

void OnlineIvectors::Settle(int64 frame) {
  for (; first_open_ < frame && !frames_.empty(); ++first_open_) frames_.pop_front();
}

void OnlineIvectors::AccumulateChanges() {
  if (!changes_.empty()) ivector_.clear();
  extractor_.Accumulate(changes_, stats_);
  changes_.clear();
}

void OnlineIvectors::Forget(float frames) {
  AccumulateChanges();
  const double most = frames * extractor_.Options().posterior_scale;
  if (stats_.count <= most) return;
  const auto factor = static_cast<float>(most / stats_.count);
  stats_.Scale(factor);
  ivector_.clear();
  for (Frame &frame : frames_) {
    for (Candidate &candidate : frame.candidates) candidate.counted *= factor;
  }
}

const Vector &OnlineIvectors::Ivector() {
  AccumulateChanges();
  if (ivector_.empty()) ivector_ = extractor_.Solve(stats_);
  return ivector_;
}

SpeakerMemory OnlineIvectors::Memory() {
  const float frames = extractor_.Options().max_remembered_frames;
  Forget(frames);
  SpeakerMemory memory = {.stats = stats_};
  memory.cmvn.AddAtMost(cmvn_.Speaker(), frames);
  return memory;
}

Matrix ExtractIvectors(const IvectorExtractor &extractor, ConstMatrixView features, int32 period,
                       ConstVectorView weights, SpeakerMemory &memory, bool repeat) {
  constexpr int32 kPitchColumns = 3, kBlockFrames = 256;
  const int32 dim = extractor.FeatureDim();
  if (features.rows > 0 && features.cols != dim && features.cols != dim + kPitchColumns) {
    Fail("the features have dimension {}, but the i-vector extractor takes {}", features.cols, dim);
  }
  if (!weights.empty() && std::ssize(weights) != features.rows) {
    Fail("there are {} weights for {} frames", weights.size(), features.rows);
  }
  for (int32 r = 0; r < features.rows; ++r) {
    const auto finite = [](float value) { return std::isfinite(value); };
    if (!std::all_of(features.Row(r), features.Row(r) + dim, finite) ||
        (!weights.empty() && !finite(weights[r]))) {
      Fail("the frame {} or its weight is not finite", r);
    }
  }

  OnlineIvectors online(extractor, memory);
  const int32 frames_per_row = repeat ? 1 : period;
  Matrix ivectors(DivideUp(features.rows, frames_per_row), extractor.Dim(), Init::kUndefined);
  const int64 last_used = int64{ivectors.NumRows() - 1} * frames_per_row;
  for (int32 first = 0; first < features.rows; first += kBlockFrames) {
    const int32 count = std::min(kBlockFrames, features.rows - first);
    online.Accept(features.RowRange(first, count).ColRange(0, dim), first + count == features.rows);
    for (int64 t = online.FirstOpenFrame(); t < online.NumFramesReady() && t <= last_used; ++t) {
      online.SetWeight(t, weights.empty() ? 1 : weights[t]);
      if (t % frames_per_row != 0) continue;
      const auto row = static_cast<int32>(t / frames_per_row);
      std::ranges::copy(t % period == 0 ? ConstVectorView(online.Ivector()) : ivectors.Row(row - 1),
                        ivectors.Row(row).begin());
    }
    online.Settle(online.NumFramesReady());
  }
  memory = online.Memory();
  return ivectors;
}

}  // namespace nnetkit
