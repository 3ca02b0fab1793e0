#pragma once

// The inside of a PreparedModel: its optimised graph, its device, and the runners of its threads.

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "cudamatrix/active-device.h"
#include "nnet/compute/runner.h"
#include "nnet/inference/stream-moves.h"
#include "nnet/model/model-file.h"
#include "nnet/prepared-model.h"

namespace nnetkit {

struct UtteranceView {
  ConstMatrixView features;
  ConstMatrixView ivectors;  ///< None, one row, or one for each period.
};

/// Rows of output that the host can read.
class HostRows {
 public:
  explicit HostRows(Matrix matrix) : matrix_(std::move(matrix)) {}
  /// Shares a value on the CPU, and copies one from a GPU.
  explicit HostRows(const Value &value)
      : owner_(value.owner), view_(ShareWithHost(value.view, owner_)) {}

  ConstMatrixView View() const { return owner_ ? view_ : matrix_.View(); }
  Matrix TakeAll() && { return owner_ ? Matrix(view_) : std::move(matrix_); }

 private:
  Matrix matrix_;
  std::shared_ptr<const void> owner_;
  ConstMatrixView view_;
};

/// A model that is optimised for inference. Any number of threads may share it.
class Engine {
 public:
  /// The active device becomes the engine's, and must be the one that holds `model`.
  Engine(Model model, ComputeOptions options);

  const Device &GetDevice() const { return device_; }
  const Graph &GetGraph() const { return graph_; }
  const ComputeOptions &Options() const { return options_; }
  int32 InputDim() const { return input_dim_; }
  int32 IvectorDim() const;

  /// Input frames that make a good minibatch.
  int32 BatchFrames() const { return batch_frames_; }

  /// The pieces' outputs, end to end, from as many minibatches as they need. `owners` says which
  /// utterance each piece is of, and that number is the one in a SequenceError.
  HostRows Run(std::span<const Piece> pieces, std::span<const int32> owners) const;

  /// Throws, with the reason, if the model cannot stream.
  const StreamMoves &Moves() const;
  /// One minibatch of streams.
  Value Continue(std::span<const Piece> pieces, const Runner::Demands &demands, Carry &carry) const;

  /// The number of minibatches of streams that found no kept plan.
  int64 NumPlansMade() const { return plans_made_; }

 private:
  /// Calls `work` with a runner that no other thread is using, and keeps it, with its plans.
  auto WithRunner(const auto &work) const;
  /// Applies the priors, the acoustic scale and the exponential.
  Value PostProcess(Value output) const;
  Value RunBatch(Runner &runner, std::span<const Piece> pieces,
                 std::span<const int32> owners) const;
  HostRows RunInBatches(Runner &runner, std::span<const Piece> pieces,
                        std::span<const int32> owners, int64 batch_frames) const;

  Device device_;
  Model model_;
  ComputeOptions options_;
  Graph graph_;
  int32 input_dim_;
  int32 batch_frames_ = 0;
  CuVector log_priors_;
  CuVector acoustic_scales_;
  /// The limit on a minibatch's frames, with the context of its pieces. It falls when memory runs
  /// out.
  mutable std::atomic<int64> most_frames_;
  mutable std::atomic<int64> plans_made_ = 0;
  // The runners and the moves are guarded by LockAgainstFork.
  mutable std::vector<std::unique_ptr<Runner>> idle_runners_;
  mutable std::unique_ptr<const StreamMoves> moves_;
};

/// Warns of each component that the graph needs statistics of, and that has none.
void WarnOfMissingStats(const Nnet &nnet, const Graph &graph);

}  // namespace nnetkit
