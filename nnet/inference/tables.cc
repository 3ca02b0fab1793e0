#include "nnet/inference/tables.h"

#include "matrix/error.h"
#include "matrix/in-order.h"
#include "matrix/text.h"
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
