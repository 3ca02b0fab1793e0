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
  /// A time outside this range has the value of the nearest time within it, and shares that row.
  IndexRange distinct = {INT32_MIN, INT32_MAX};
  /// The times at which its input is assembled: `frames`, except for a window or a stage.
  FrameSet input_frames;
  /// For each Read of the step, in order, the part of `input_frames` at which it is used.
  std::vector<FrameSet> reads;
  /// In a stream: the times whose rows come from the call before, and those that go to the next.
  FrameSet known;
  FrameSet kept;
};

/// One for each step.
using Demand = std::vector<StepDemand>;

/// What the earlier calls of a stream have left.
struct Known {
  /// For each step, the frames that need no computing.
  std::vector<FrameSet> frames;
  /// For the steps whose windows are running sums: the first time of input that is not yet in them.
  std::map<int32, int32> summed_until;

  auto operator<=>(const Known &) const = default;
};

/// Throws, with the cause, if the outputs cannot be computed.
Demand FindDemand(const Graph &graph, const SequenceShape &shape, const Known &known = {});

}  // namespace nnetkit
