#include "bin/compute-table.h"

#include <exception>
#include <memory>

#include "bin/progress.h"
#include "cudamatrix/active-device.h"
#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

/// Cuts a table into batches. What was read before a failure is still handed out.
class BatchReader {
 public:
  BatchReader(SequentialReader<Matrix> &features, const TableComputation &computation,
              Progress &progress)
      : features_(features), computation_(computation), progress_(progress) {}

  /// Empty at the end. A short remainder joins the batch before it: alone, it would be too small
  /// for the fastest products.
  UtteranceBatch Read(int32 batch_frames) {
    UtteranceBatch batch = std::exchange(next_, {});
    Fill(batch, batch_frames);
    if (!Fill(next_, batch_frames / 2)) {
      for (auto &entry : std::exchange(next_.entries, {}))
        batch.entries.push_back(std::move(entry));
    }
    if (batch.entries.empty() && failure_) std::rethrow_exception(failure_);
    return batch;
  }

 private:
  /// False if the table ends, or fails, first.
  bool Fill(UtteranceBatch &batch, int32 wanted_frames) {
    int64 frames = 0;
    for (const UtteranceBatch::Entry &entry : batch.entries) frames += entry.features.NumRows();
    try {
      while (frames < wanted_frames && !failure_) {
        auto next = features_.Next();
        if (!next) break;
        frames += Admit({std::move(next->key), std::move(next->value)}, batch);
      }
    } catch (const Error &) {
      failure_ = std::current_exception();
    }
    return frames >= wanted_frames;
  }

  int32 Admit(UtteranceBatch::Entry entry, UtteranceBatch &batch) {
    const int32 frames = entry.features.NumRows();
    const std::string objection = frames == 0 ? "it has no frames" : computation_.admit(entry);
    if (!objection.empty()) {
      progress_.Skip(entry.key, objection);
      return 0;
    }
    batch.entries.push_back(std::move(entry));
    return frames;
  }

  SequentialReader<Matrix> &features_;
  const TableComputation &computation_;
  Progress &progress_;
  UtteranceBatch next_;
  std::exception_ptr failure_;
};

}  // namespace

void ComputeFlags::Register(CommandLine &command) {
  device.Register(command);
  command.Flag("output-node", options.output_node, Role::kText,
               "Take the output of this node, of any kind");
  command.Flag("optimization.optimize", options.optimize, "Fuse and rearrange the network's steps");
  command.Flag("shard", shard, "Compute only every N-th utterance, starting with the I-th");
  IgnoreKaldiOptimizationFlags(command);
}

void IgnoreKaldiOptimizationFlags(CommandLine &command) {
  command.Ignore({"computation.debug",
                  "debug-computation",
                  "optimization.allocate-from-other",
                  "optimization.allow-left-merge",
                  "optimization.allow-right-merge",
                  "optimization.backprop-in-place",
                  "optimization.consolidate-model-update",
                  "optimization.convert-addition",
                  "optimization.extend-matrices",
                  "optimization.initialize-undefined",
                  "optimization.max-deriv-time",
                  "optimization.max-deriv-time-relative",
                  "optimization.memory-compression-level",
                  "optimization.min-deriv-time",
                  "optimization.move-sizing-commands",
                  "optimization.optimize-row-ops",
                  "optimization.propagate-in-place",
                  "optimization.remove-assignments",
                  "optimization.snip-row-ops",
                  "optimization.split-row-ops"});
}

std::unique_ptr<Engine> ComputeFlags::Load(const CommandLine &command,
                                           const std::string &rxfilename,
                                           const Inspector &inspect) {
  device.Select(command);
  Model model = ReadModel(rxfilename, ModelUse::kEngine);
  if (inspect) InContext(rxfilename, [&] { inspect(model, options); });
  auto engine =
      InContext(rxfilename, [&] { return std::make_unique<Engine>(std::move(model), options); });
  if (command.Verbosity() > 0) Log("the steps are:\n{}", Trim(ToString(engine->GetGraph())));
  return engine;
}

std::vector<Utterance> UtteranceBatch::Views() const {
  std::vector<Utterance> views;
  views.reserve(entries.size());
  for (const Entry &entry : entries) views.push_back({entry.features, entry.ivectors});
  return views;
}

void ComputeTable(SequentialReader<Matrix> &features, const std::string &rspecifier, Shard shard,
                  int32 batch_frames, const TableComputation &computation) {
  Progress progress(features.Size());
  BatchReader reader(features, computation, progress);
  const auto compute = [&](const UtteranceBatch &batch) {
    try {
      return computation.compute(batch);
    } catch (const SequenceError &error) {
      Fail("{}: utterance {}: {}", rspecifier, Quoted(batch.entries[error.Sequence()].key),
           error.what());
    }
  };
  RunInOrder(ConcurrentBatches(), [&]() -> Job {
    const auto batch = std::make_shared<const UtteranceBatch>(reader.Read(batch_frames));
    if (batch->entries.empty()) return nullptr;
    return [&, batch]() -> Delivery {
      return [&, batch, write = compute(*batch)] {
        write();
        for (const auto &entry : batch->entries) progress.Add(entry.features.NumRows());
      };
    };
  });
  progress.Finish(rspecifier, shard.index > 1);
  computation.close();
}

}  // namespace nnetkit
