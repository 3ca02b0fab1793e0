#include "nnet/train/corpus.h"

#include <algorithm>

#include "matrix/error.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "nnet/compute/minibatch.h"
#include "nnet/compute/seeds.h"
#include "nnet/train/row-loss.h"

namespace nnetkit {
namespace {

constexpr int32 kMostIvectorsReread = 500;

}  // namespace

Corpus::Corpus(const Graph &graph, IndexedTable<Matrix> features, Loss *loss, CorpusOptions options)
    : graph_(graph), options_(std::move(options)), features_(std::move(features)), loss_(loss) {
  features_.RequireUniqueKeys();
  for (int64 index = 0; index < features_.Size(); ++index) {
    if (const std::string objection = Admit(index); !objection.empty()) {
      Warn("skipping {}: {}", Quoted(features_.Key(index)), objection);
      if (options_.for_scoring && loss_ != nullptr && loss_->Has(features_.Key(index)))
        skipped_trials_ += loss_->NumTrials(features_.Key(index));
    }
  }
  if (entries_.empty()) Fail("{} holds no utterance that can be used", features_.Name());
}

std::string Corpus::Admit(int64 index) {
  const std::string &key = features_.Key(index);
  if (loss_ != nullptr && !loss_->Has(key)) {
    if (options_.skip_missing_targets) return "it has no target";
    Fail("{}: utterance {} has no target; --skip-missing-targets leaves such ones out",
         features_.Name(), Quoted(key));
  }
  std::optional<Matrix> ivectors = options_.find_ivectors ? options_.find_ivectors(key) : Matrix();
  if (!ivectors) return "it has no i-vector";
  const Matrix features = features_.Load(index);
  const int32 frames = features.NumRows();
  if (frames == 0) return "it has no frames";
  entries_.push_back({index, frames});
  std::string objection = InContext(Describe(Size() - 1), [&]() -> std::string {
    CheckWidths(graph_, features, ivectors->NumCols());
    CheckValues(features, "features");
    CheckValues(*ivectors, "i-vectors");
    of_inputs_.Add(features);
    of_inputs_.Add(*ivectors);
    const Piece whole =
        PieceWithContext(graph_, features, 0, frames, options_.frame_subsampling_factor);
    return loss_ == nullptr ? ""
                            : loss_->Admit({key, frames, options_.frame_subsampling_factor,
                                            whole.outputs.count, options_.for_scoring},
                                           of_targets_);
  });
  if (ivectors->NumRows() > kMostIvectorsReread)
    entries_.back().ivectors = std::make_shared<Matrix>(std::move(*ivectors));
  if (!objection.empty()) entries_.pop_back();
  return objection;
}

std::string Corpus::Describe(int32 utterance) const {
  return fmt::format("{}: utterance {}", features_.Name(), Quoted(Key(utterance)));
}

Corpus::Data Corpus::Load(int32 utterance, IndexRange frames) const {
  const Entry &entry = entries_[utterance];
  const int32 first = std::clamp(frames.begin, 0, entry.frames - 1);
  const int32 count = std::clamp(frames.end, first + 1, entry.frames) - first;
  Data data = {first,
               count == entry.frames ? features_.Load(entry.index)
                                     : features_.LoadRows(entry.index, first, count),
               entry.ivectors};
  InContext(Describe(utterance), [&] {
    if (data.features.NumRows() != count) Fail("it changed while in use");
    if (data.ivectors) return;
    data.ivectors = std::make_shared<Matrix>(
        options_.find_ivectors ? options_.find_ivectors(Key(utterance)).value_or(Matrix())
                               : Matrix());
  });
  return data;
}

std::map<std::string, uint64> Corpus::Fingerprints() const {
  uint64 hash = 0;
  for (int32 u = 0; u < Size(); ++u) hash = MixSeeds(MixSeeds(hash, SeedOf(Key(u))), NumFrames(u));
  return {{"utterances", hash}, {"features", of_inputs_.value}, {"targets", of_targets_.value}};
}

}  // namespace nnetkit
