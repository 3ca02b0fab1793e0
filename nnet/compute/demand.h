#pragma once

// The planner's backward pass: which frames one sequence needs of each step.

#include <vector>

#include "nnet/compute/graph.h"

namespace nnetkit {

/// What is given and wanted of one sequence, in its own time.
struct SequenceShape {
  /// The times that have a row of features.
  IndexRange stored;
  /// The times at which the input exists. Those outside `stored` repeat its nearest row.
  IndexRange window;
  /// A stage reads the times [0, length).
  int32 length = 0;
  FrameRun outputs;

  bool operator==(const SequenceShape &) const = default;
};

struct StepDemand {
  /// The times that have rows.
  FrameSet frames;
  /// A time outside these has the value of the nearest one within, and shares its row.
  IndexRange distinct = {INT32_MIN, INT32_MAX};
  /// The times at which its input is assembled: `frames`, except for a window or a stage.
  FrameSet input_frames;
  /// For each Read of the step, in order, the part of `input_frames` at which it is used.
  std::vector<FrameSet> reads;
};

/// `known`, if not empty, gives each step's frames that an earlier call has computed.
/// Throws, with the cause, if the outputs cannot be computed.
std::vector<StepDemand> FindDemand(const Graph &graph, const SequenceShape &shape,
                                   const std::vector<FrameSet> &known = {});

}  // namespace nnetkit
