#pragma once

// Utterances and their targets, loaded on demand.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "matrix/io/table.h"
#include "nnet/train/loss.h"

namespace nnetkit {

struct CorpusOptions {
  int32 frame_subsampling_factor = 1;
  bool skip_missing_targets = false;
  bool for_scoring = false;  ///< Every utterance with a target then counts in the error rate.
  /// An utterance's i-vectors, or nothing if it has none. It is called by one thread at a time.
  std::function<std::optional<Matrix>(const std::string &key)> find_ivectors;
  int32 online_ivector_period = 0;
};

inline CorpusOptions ForScoring(CorpusOptions options) {
  options.for_scoring = true;
  return options;
}

class Corpus {
 public:
  /// Some frames of an utterance.
  struct Data {
    int32 first_frame = 0;
    Matrix features;
    std::shared_ptr<const Matrix> ivectors;  ///< All of the utterance's.
  };

  /// Reads everything once, so that a fault stops a run before it starts. Errors name the
  /// utterance. `loss` may be null.
  Corpus(const Graph &graph, IndexedTable<Matrix> features, Loss *loss, CorpusOptions options);

  const CorpusOptions &Options() const { return options_; }
  const Loss *GetLoss() const { return loss_; }
  int32 Size() const { return static_cast<int32>(entries_.size()); }
  int32 NumFrames(int32 utterance) const { return entries_[utterance].frames; }
  const std::string &Key(int32 utterance) const { return features_.Key(entries_[utterance].index); }
  /// `table: utterance "key"`, to put before a message.
  std::string Describe(int32 utterance) const;
  /// The part of `frames` that lies within the utterance, but at least one frame.
  Data Load(int32 utterance, IndexRange frames) const;

  /// The errors of the utterances that are left out, under for_scoring.
  Score ScoreOfSkipped() const { return {.trials = skipped_trials_}; }

  /// Named hashes that tell this corpus from another.
  std::map<std::string, uint64> Fingerprints() const;

 private:
  struct Entry {
    int64 index;
    int32 frames;
    /// Kept only if rereading them for each chunk would cost more than the chunk.
    std::shared_ptr<const Matrix> ivectors;
  };

  /// Why the utterance is left out, or nothing.
  std::string Admit(int64 index);

  const Graph &graph_;
  CorpusOptions options_;
  IndexedTable<Matrix> features_;
  Loss *loss_;
  std::vector<Entry> entries_;
  double skipped_trials_ = 0;
  Checksum of_inputs_;
  Checksum of_targets_;
};

}  // namespace nnetkit
