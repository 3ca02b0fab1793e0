#include "nnet/train/corpus.h"

#include "matrix/error.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "nnet/compute/minibatch.h"
#include "nnet/compute/seeds.h"
#include "nnet/train/row-loss.h"

namespace nnetkit {

Corpus::Corpus(const Graph &graph, const std::string &features, Loss *loss, CorpusOptions options)
    : graph_(graph),
      options_(std::move(options)),
      name_(features),
      features_(features),
      loss_(loss) {
  for (int64 index = 0; index < features_.Size(); ++index) {
    if (const std::string objection = Admit(index); !objection.empty()) {
      Warn("skipping {}: {}", Quoted(features_.Key(index)), objection);
    }
  }
  if (entries_.empty()) Fail("{} holds no utterance that can be used", name_);
}

std::string Corpus::Admit(int64 index) {
  const std::string &key = features_.Key(index);
  if (loss_ != nullptr && !loss_->Has(key)) {
    if (options_.skip_missing_targets) return "it has no target";
    Fail("{}: utterance {} has no target; --skip-missing-targets leaves such ones out", name_,
         Quoted(key));
  }
  if (options_.find_ivectors && !options_.find_ivectors(key)) return "it has no i-vector";
  entries_.push_back({index, 0});
  const Data data = Load(Size() - 1);
  const int32 frames = entries_.back().frames = data.features.NumRows();
  std::string objection = InContext(Describe(Size() - 1), [&]() -> std::string {
    if (frames == 0) return "it has no frames";
    CheckWidths(graph_, data.features, data.ivectors.NumCols());
    CheckValues(data.features, "features");
    of_inputs_.Add(data.features);
    of_inputs_.Add(data.ivectors);
    const Piece whole =
        PieceWithContext(graph_, data.features, 0, frames, options_.frame_subsampling_factor);
    return loss_ == nullptr ? "" : loss_->Admit({key, frames, whole.outputs.count}, of_targets_);
  });
  if (!objection.empty()) entries_.pop_back();
  return objection;
}

std::string Corpus::Describe(int32 utterance) const {
  return fmt::format("{}: utterance {}", name_, Quoted(Key(utterance)));
}

Corpus::Data Corpus::Load(int32 utterance) const {
  const std::string &key = Key(utterance);
  Data data = {features_.Load(entries_[utterance].index)};
  const int32 frames = data.features.NumRows();
  InContext(Describe(utterance), [&] {
    if (NumFrames(utterance) > 0 && frames != NumFrames(utterance)) Fail("it changed while in use");
    if (options_.find_ivectors) data.ivectors = options_.find_ivectors(key).value_or(Matrix());
  });
  return data;
}

std::map<std::string, uint64> Corpus::Fingerprints() const {
  uint64 hash = 0;
  for (int32 u = 0; u < Size(); ++u) hash = MixSeeds(MixSeeds(hash, SeedOf(Key(u))), NumFrames(u));
  return {{"utterances", hash}, {"features", of_inputs_.value}, {"targets", of_targets_.value}};
}

}  // namespace nnetkit
