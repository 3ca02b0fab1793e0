#pragma once

// A graph laid out for one minibatch: which frame each row holds, and which row each read takes.

#include <array>
#include <map>
#include <span>
#include <vector>

#include "nnet/compute/demand.h"

namespace nnetkit {

/// A stretch of Plan::indices.
using IndexList = IndexRange;

/// The transpose of a row map, in the form of cu::MixRows. Empty targets mean every row of the
/// source.
struct Scatter {
  IndexList starts;
  IndexList sources;
  IndexList targets;
};

struct PlannedRead {
  const Read *read = nullptr;
  /// The source's row for each row of the step's input. Empty if that is the same row.
  IndexList rows;
  /// One for each slice, if there are `rows` and the plan is for Backward too.
  std::vector<Scatter> scatters;
};

/// One tap of a TDNN layer in training (tdnn-layer.h).
struct PlannedTap {
  IndexList rows;     ///< The source's row for each row of the layer.
  IndexList inverse;  ///< The layer's row for each row of the source, or kNoRow.
  IndexList sampled;  ///< Those of `rows` that natural gradient observes.
};

struct PlannedStep {
  /// The step's matrix starts with this many rows from an earlier call. The rest are `frames`.
  int32 known_rows = 0;
  /// By sequence and then time; in a loop, by slice first.
  std::vector<Frame> frames;
  /// Rows of the assembled input that run together: all at once, except in a loop.
  std::vector<IndexRange> slices;
  /// The reads that add up to each part.
  std::vector<std::vector<PlannedRead>> parts;
  /// For Backward, a TDNN layer has these, and no scatters.
  std::vector<PlannedTap> taps;
  /// In a stream: the rows that the next call needs, by sequence and then time.
  IndexList kept;
  /// For a window or a stage: the rows of its input, and what Rows::ranges says.
  std::vector<Frame> input_frames;
  std::vector<IndexRange> ranges;
  CuArray<IndexRange> device_ranges;

  int32 NumRows() const { return known_rows + static_cast<int32>(frames.size()); }
};

struct Plan {
  std::vector<PlannedStep> steps;
  CuArray<int32> indices;

  CuSpan<const int32> operator[](IndexList list) const {
    return indices.View().Range(list.begin, list.Size());
  }
};

/// Runs `work`, and blames that sequence for any bad input that it throws on.
decltype(auto) InSequence(int32 sequence, const auto &work) {
  try {
    return work();
  } catch (const OutOfMemory &) {
    throw;
  } catch (const Error &error) {
    throw SequenceError(sequence, error.what());
  }
}

/// Makes plans for one graph, and remembers the demand of the shapes that it has seen.
/// For one thread at a time.
class Planner {
 public:
  Planner(const Graph &graph, bool backward) : graph_(graph), backward_(backward) {}

  /// The features are the sequences' stored rows, end to end, and the i-vectors one row for each.
  /// Throws SequenceError for a sequence that cannot be computed.
  Plan Make(std::span<const SequenceShape> sequences);

  /// For sequences whose demand is known, as that of streams is.
  Plan Make(std::span<const SequenceShape> sequences, std::vector<const Demand *> demands) const;

 private:
  const Graph &graph_;
  bool backward_;
  std::map<std::array<int32, 8>, Demand> demands_;
  int64 remembered_frames_ = 0;
};

}  // namespace nnetkit
