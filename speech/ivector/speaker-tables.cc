// Reads spk2utt, and carries each speaker's statistics from one utterance to the next.

#include "speech/ivector/speaker-tables.h"

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/io/specifier.h"
#include "matrix/text.h"

namespace nnetkit {

SpeakerIvectors::SpeakerIvectors(const IvectorOptions &options, IvectorTableOptions tables,
                                 const std::string &spk2utt_rspecifier,
                                 const std::string &features_rspecifier)
    : extractor_(options), options_(std::move(tables)), features_(features_rspecifier) {
  const std::string spk2utt = Specifier::ForReading(spk2utt_rspecifier).archive;
  if (spk2utt.empty()) Fail("{}: spk2utt is read with ark:", spk2utt_rspecifier);
  ForEachLine(Input(spk2utt), [&](std::string_view line) {
    const std::vector<std::string_view> words = Words(line);
    speakers_.emplace_back(words.begin() + 1, words.end());
  });
  if (!options_.weights.empty()) weights_.emplace(options_.weights);
}

void SpeakerIvectors::Run(
    const std::function<void(const std::string &, ConstMatrixView, int32)> &done,
    const std::function<void(const std::string &, std::string_view)> &skipped) {
  for (const std::vector<std::string> &utterances : speakers_) {
    SpeakerMemory memory;
    for (const std::string &key : utterances) {
      const Matrix *features = features_.Find(key);
      if (features == nullptr || features->NumRows() == 0) {
        skipped(key, "it has no features");
        continue;
      }
      const int32 frames = features->NumRows();
      Vector weights;
      if (weights_) {
        const Vector *found = weights_->Find(key);
        if (found == nullptr || std::abs(std::ssize(*found) - frames) > options_.length_tolerance) {
          skipped(key, fmt::format("it has {} weights for {} frames",
                                   found == nullptr ? 0 : found->size(), frames));
          continue;
        }
        weights = *found;
        weights.resize(frames);
      }
      const int32 period = extractor_.Options().period;
      done(key,
           InContext("utterance " + key,
                     [&] {
                       return ExtractIvectors(extractor_, *features, period, weights, memory,
                                              options_.repeat);
                     }),
           frames);
    }
  }
}

}  // namespace nnetkit
