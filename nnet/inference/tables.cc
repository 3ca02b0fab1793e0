#include "nnet/inference/tables.h"

#include "matrix/error.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "matrix/threads.h"
#include "nnet/compute/batcher.h"
#include "nnet/inference/frame-outputs.h"
#include "nnet/inference/xvectors.h"

namespace nnetkit {
namespace {

/// `compute` gives a batch's outputs end to end, and `rows_for` an utterance's share of them.
void RunTable(const Engine &engine, const TableJob &job,
              const std::function<HostRows(std::span<const UtteranceView>)> &compute,
              const std::function<int32(int32 frames)> &rows_for) {
  using Batch = std::vector<KeyedUtterance>;
  const auto run = [&](const Batch &batch) {
    std::vector<UtteranceView> views;
    for (const KeyedUtterance &utterance : batch)
      views.push_back({utterance.features, utterance.ivectors});
    try {
      return std::make_shared<const HostRows>(compute(views));
    } catch (const SequenceError &error) {
      Fail("{}: utterance {}: {}", job.name, Quoted(batch[error.Sequence()].key), error.what());
    }
  };
  const DeviceScope scope(engine.GetDevice());
  Batcher<KeyedUtterance> batcher(engine.BatchFrames(), job.read, [](const auto &utterance) {
    return utterance.features.NumRows();
  });
  RunInOrder(ConcurrentBatches(), [&]() -> Job {
    const auto batch = std::make_shared<const Batch>(batcher.Next());
    if (batch->empty()) return nullptr;
    return [&, batch]() -> Delivery {
      return [&, batch, outputs = run(*batch)] {
        for (int32 row = 0; const KeyedUtterance &utterance : *batch) {
          const int32 count = rows_for(utterance.features.NumRows());
          job.write(utterance, outputs->View().RowRange(std::exchange(row, row + count), count));
        }
      };
    };
  });
}

}  // namespace

void IvectorTables::Register(FlagSet &flags) {
  flags.Flag("ivectors", vectors_rspecifier_, Role::kTableIn,
             "An rspecifier of i-vectors, by utterance or speaker");
  flags.Flag("utt2spk", speakers_rspecifier_, Role::kTableIn,
             "An rspecifier of speakers, for --ivectors by speaker");
  flags.Flag("online-ivectors", online_rspecifier_, Role::kTableIn,
             "An rspecifier of matrices of i-vectors");
  flags.Flag("online-ivector-period", online_period_,
             "Frames between the rows of --online-ivectors");
}

int32 IvectorTables::OnlinePeriod() const {
  if (online_rspecifier_.empty()) return 0;
  if (online_period_ < 1) Fail("--online-ivectors needs a positive --online-ivector-period");
  return online_period_;
}

void IvectorTables::Open(bool model_needs_them) {
  const bool whole = !vectors_rspecifier_.empty();
  const bool online = !online_rspecifier_.empty();
  if (whole && online) Fail("give --ivectors or --online-ivectors, not both");
  if (!model_needs_them) {
    if (whole || online) Warn("this output depends on no i-vector, so those given are not read");
    return;
  }
  if (!whole && !online) Fail("the model needs i-vectors: give --ivectors or --online-ivectors");
  if (online) online_.emplace(online_rspecifier_);
  if (whole) vectors_.emplace(vectors_rspecifier_);
  if (whole && !speakers_rspecifier_.empty()) speakers_.emplace(speakers_rspecifier_);
}

std::optional<Matrix> IvectorTables::Find(const std::string &utterance) {
  if (online_) {
    const Matrix *rows = online_->Find(utterance);
    return rows == nullptr ? std::nullopt : std::optional(*rows);
  }
  if (!vectors_) return Matrix();
  const Vector *vector = vectors_->Find(speakers_ ? speakers_->Value(utterance) : utterance);
  return vector == nullptr ? std::nullopt : std::optional(Matrix(AsRow(*vector)));
}

void ComputeTable(const PreparedModel &model, const TableJob &job) {
  const Engine &engine = model.GetEngine();
  RunTable(
      engine, job, [&](auto batch) { return ComputeFrameOutputs(engine, batch); },
      [&](int32 frames) { return NumOutputRows(engine, frames); });
}

void EmbedTable(const PreparedModel &model, const XvectorOptions &options, const TableJob &job) {
  const XvectorExtractor extractor(model.GetEngine(), options);
  RunTable(
      model.GetEngine(), job, [&](auto batch) { return HostRows(extractor.Compute(batch)); },
      [](int32 /*frames*/) { return 1; });
}

}  // namespace nnetkit
