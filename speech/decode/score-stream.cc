// Runs the features, the i-vectors and the network, a block at a time, beside the search.

#include "speech/decode/score-stream.h"

#include <algorithm>

#include "matrix/error.h"
#include "matrix/threads.h"

namespace nnetkit {
namespace {

size_t BlockSize(const Acoustics &acoustics, float sample_rate) {
  const DecodingOptions &options = acoustics.decoding;
  const int32 outputs = DivideUp(options.frames_per_chunk, options.frame_subsampling_factor);
  return std::max<int64>(std::llround(outputs * acoustics.FrameSeconds() * sample_rate), 1);
}

}  // namespace

SpeechMarks MarkSpeech(const Search &search, const Phones &phones, int64 first_frame, int32 count) {
  const int32 from = std::max(search.NumFrames() - count, 0);
  SpeechMarks marks = {first_frame + from, std::vector<bool>(search.NumFrames() - from)};
  for (const Event &event : search.BestPath(from)) {
    if (event.phone == 0) continue;
    std::fill(marks.speech.begin() + std::max(event.frame - from, 0), marks.speech.end(),
              !phones[event.phone].silence);
  }
  return marks;
}

FeatureOptions AtRate(FeatureOptions options, float sample_rate) {
  if (!(sample_rate >= 1)) Fail("the audio's rate must be at least 1 Hz, got {}", sample_rate);
  options.audio_rate = sample_rate;
  return options;
}

ScoreStream::ScoreStream(const Acoustics &acoustics, float sample_rate)
    : acoustics_(acoustics),
      features_(AtRate(acoustics.features, sample_rate)),
      block_size_(BlockSize(acoustics, sample_rate)),
      network_(*acoustics.network, Vector(acoustics.network->IvectorDim())) {
  if (acoustics.global_cmvn) cmvn_.emplace(acoustics.cmvn_options, *acoustics.global_cmvn);
  if (acoustics.ivectors) ivectors_.emplace(*acoustics.ivectors);
}

/// Frames that have not been searched count in full, as in training, until the search marks them.
void ScoreStream::WeighFrames() {
  const int32 factor = acoustics_.decoding.frame_subsampling_factor;
  ivectors_->Settle(marks_.first_frame * factor);
  for (int64 t = ivectors_->FirstOpenFrame(); t < ivectors_->NumFramesReady(); ++t) {
    const int64 mark = t / factor - marks_.first_frame;
    const bool counts = mark >= std::ssize(marks_.speech) || marks_.speech[mark];
    ivectors_->SetWeight(t, counts ? 1 : acoustics_.decoding.silence_weight);
  }
  // Old utterances fade, since the speaker may change in a long recording.
  if (marks_.utterance_ended)
    ivectors_->Forget(acoustics_.ivectors->Options().max_remembered_frames);
}

Matrix ScoreStream::Score(ConstVectorView block, bool last) {
  Matrix features = features_.Accept(block);
  if (last) {
    const Matrix rest = features_.Finish();
    features.ResizeRows(features.NumRows() + rest.NumRows());
    CopyMatrix(rest, features.View().RowRange(features.NumRows() - rest.NumRows(), rest.NumRows()));
  }
  if (ivectors_) {
    ivectors_->Accept(features, last);
    WeighFrames();
    network_.SetIvector(ivectors_->Ivector());
  }
  if (cmvn_) features = cmvn_->Apply(features);
  return std::move(Stream::AcceptAll(std::array{Stream::Piece{&network_, features, last}})[0]);
}

void ScoreStream::Accept(ConstVectorView samples, bool last, const Searcher &search) {
  unused_.insert(unused_.end(), samples.begin(), samples.end());
  const size_t whole_blocks = unused_.size() / block_size_, num_blocks = whole_blocks + last;
  if (num_blocks == 0) return;
  const ThreadScope scope({.num_threads = acoustics_.loading.num_threads});
  Matrix scores, next_scores;
  for (size_t b = 0; b <= num_blocks; ++b) {
    if (b > 0) marks_ = latest_marks_;
    // Task 0 searches block b - 1, and task 1 scores block b.
    const int64 first_task = b == 0 ? 1 : 0, end_task = b == num_blocks ? 1 : 2;
    ParallelFor(end_task - first_task, [&](int64 task) {
      if (first_task + task == 0) {
        latest_marks_ = search(scores, b > whole_blocks);
        return;
      }
      const ConstVectorView rest = ConstVectorView(unused_).subspan(b * block_size_);
      next_scores = Score(rest.first(std::min(block_size_, rest.size())), b == whole_blocks);
    });
    std::swap(scores, next_scores);
  }
  unused_.erase(unused_.begin(),
                last ? unused_.end() : unused_.begin() + whole_blocks * block_size_);
}

}  // namespace nnetkit
