#include "nnet/compute/plan.h"

#include <algorithm>

#include "cudamatrix/sparse.h"
#include "matrix/error.h"

namespace nnetkit {
namespace {

/// Frames times steps whose demand a planner keeps: some tens of megabytes.
constexpr int64 kMostRemembered = int64{1} << 26;
/// What an entry costs beside its frames, in the same unit.
constexpr int64 kFramesPerEntry = 512;

int32 RowCount(size_t count) {
  if (count > INT32_MAX) Fail("the minibatch is too large: it needs over {} rows", INT32_MAX);
  return static_cast<int32>(count);
}

/// Finds the row that holds a frame.
class RowTable {
 public:
  /// Makes room for the next sequence.
  void AddSequence(IndexRange times) {
    origins_.push_back(std::ssize(rows_) - times.begin);
    rows_.resize(rows_.size() + times.Size(), kNoRow);
  }

  int32 &operator[](Frame frame) { return rows_[origins_[frame.sequence] + frame.t]; }

 private:
  std::vector<int64> origins_;
  std::vector<int32> rows_;
};

class PlanBuilder {
 public:
  PlanBuilder(const Graph &graph, bool backward, std::span<const SequenceShape> shapes,
              std::vector<const std::vector<StepDemand> *> demands,
              std::span<const std::vector<int32>> known)
      : graph_(graph),
        backward_(backward),
        shapes_(shapes),
        demands_(std::move(demands)),
        known_(known),
        steps_(graph.steps.size()),
        tables_(graph.steps.size()) {}

  Plan Build() && {
    for (const Group &group : graph_.groups) {
      const IndexRange steps = group.steps;
      for (int32 s = steps.begin; s < steps.end; ++s) {
        steps_[s].frames =
            ListFrames([&](int32 n) -> const FrameSet & { return Demand(n, s).frames; });
      }
      if (group.IsLoop()) SliceLoop(group);
      for (int32 s = steps.begin; s < steps.end; ++s) FillTable(s);
      for (int32 s = steps.begin; s < steps.end; ++s) PlanInput(s);
    }
    return {std::move(steps_), CuArray<int32>(indices_)};
  }

 private:
  int32 NumSequences() const { return static_cast<int32>(shapes_.size()); }
  const StepDemand &Demand(int32 sequence, int32 s) const { return (*demands_[sequence])[s]; }

  std::vector<Frame> ListFrames(const auto &frames_of) const {
    std::vector<Frame> frames;
    for (int32 n = 0; n < NumSequences(); ++n) {
      const FrameSet &times = frames_of(n);
      size_t row = frames.size();
      frames.resize(RowCount(row + times.Count()));
      times.ForEach([&](int32 t) { frames[row++] = {n, t}; });
    }
    return frames;
  }

  /// Sorts the rows of a loop's steps into slices. With a delay of -3, the first slice holds times
  /// 0 to 2 of every sequence, the next 3 to 5, and so on. A read across time then always goes to
  /// an earlier slice, so all rows of one slice can be computed together.
  void SliceLoop(const Group &loop) {
    const int32 size = std::abs(loop.delay);
    const auto slice_of = [&](Frame f) {
      return RoundDown(loop.delay < 0 ? f.t : -f.t, size) / size;
    };
    const std::span members = std::span(steps_).subspan(loop.steps.begin, loop.steps.Size());
    FrameSet used;
    for (const PlannedStep &step : members) {
      for (const Frame frame : step.frames) used.Insert(slice_of(frame));
    }
    const IndexRange extent = used.Extent();
    for (PlannedStep &step : members) {
      // A counting sort: count each slice's rows, give it its first row, and then fill it.
      step.slices.resize(std::max(extent.Size(), 1));
      for (const Frame frame : step.frames) ++step.slices[slice_of(frame) - extent.begin].end;
      int32 row = 0;
      for (IndexRange &slice : step.slices)
        slice.end = slice.begin = std::exchange(row, row + slice.end);
      for (const Frame frame : std::vector(step.frames)) {
        step.frames[step.slices[slice_of(frame) - extent.begin].end++] = frame;
      }
    }
  }

  void FillTable(int32 s) {
    RowTable &table = tables_[s];
    const std::span<const int32> known = known_.empty() ? std::span<const int32>() : known_[s];
    for (int32 n = 0; n < NumSequences(); ++n) {
      FrameSet times = Demand(n, s).frames;
      for (const int32 t : known) times.Insert(t);
      table.AddSequence(times.Extent());
    }
    int32 row = 0;
    for (const int32 t : known) table[{0, t}] = row++;
    steps_[s].known_rows = row;
    for (const Frame frame : steps_[s].frames) table[frame] = row++;
  }

  void PlanInput(int32 s) {
    const Step &step = graph_.steps[s];
    PlannedStep &planned = steps_[s];
    std::vector<Frame> pooled;
    if (step.GetWindow() || step.StageLength()) {
      pooled = ListFrames([&](int32 n) { return Demand(n, s).input_frames; });
      planned.ranges = step.GetWindow() ? WindowRanges(*step.GetWindow(), planned.frames, pooled)
                                        : StageRanges(s);
      planned.device_ranges = CuArray<IndexRange>(planned.ranges);
    }
    const std::vector<Frame> &rows =
        step.GetWindow() || step.StageLength() ? pooled : planned.frames;
    if (planned.slices.empty()) planned.slices = {{0, RowCount(rows.size())}};
    size_t number = 0;
    for (const Part &part : step.parts) {
      std::vector<PlannedRead> &reads = planned.parts.emplace_back();
      ForEachRead(part.expr, [&](const Read &read) {
        reads.push_back({&read, MapRows(s, number++, read, rows)});
        if (!backward_ || reads.back().rows.Size() == 0) return;
        for (const IndexRange slice : planned.slices) {
          reads.back().scatters.push_back(
              Transpose(reads.back().rows.begin + slice.begin, slice.Size()));
        }
      });
    }
  }

  std::vector<IndexRange> StageRanges(int32 s) const {
    std::vector<IndexRange> ranges;
    for (int32 n = 0, row = 0; n < NumSequences(); ++n, row = ranges.back().end) {
      ranges.push_back({row, row + Demand(n, s).input_frames.Count()});
    }
    return ranges;
  }

  static std::vector<IndexRange> WindowRanges(const Window &window, std::span<const Frame> outputs,
                                              std::span<const Frame> inputs) {
    const auto advance = [&](int32 &row, Frame until) {
      while (row < std::ssize(inputs) &&
             std::pair(inputs[row].sequence, inputs[row].t) < std::pair(until.sequence, until.t)) {
        ++row;
      }
    };
    std::vector<IndexRange> ranges;
    IndexRange range;
    for (const Frame output : outputs) {
      const IndexRange times = WindowAt(window, output.t);
      advance(range.begin, {output.sequence, times.begin});
      advance(range.end, {output.sequence, times.end});
      ranges.push_back(range);
    }
    return ranges;
  }

  /// `number` counts the step's reads.
  IndexList MapRows(int32 s, size_t number, const Read &read, std::span<const Frame> rows) {
    const IndexList list = Allocate(rows.size());
    int32 *map = indices_.data() + list.begin;

    RowTable &table = tables_[read.step];
    bool is_identity = true;
    for (int32 r = 0; r < list.Size(); ++r) {
      const auto [n, t] = rows[r];
      const IndexRange distinct = Demand(n, read.step).distinct;
      const bool is_used = Demand(n, s).reads[number].Contains(t);
      map[r] =
          is_used ? table[{n, std::clamp(read.time(t), distinct.begin, distinct.end - 1)}] : kNoRow;
      is_identity = is_identity && map[r] == r;
    }
    if (!is_identity) return list;
    indices_.resize(list.begin);
    return {};
  }

  /// Of the `count` indices from `first` on. Repeats of a row stay in order, so sums do too.
  Scatter Transpose(int32 first, int32 count) {
    std::vector<SparseMap::Entry> entries;
    entries.reserve(count);
    for (int32 r = 0; r < count; ++r) {
      if (indices_[first + r] != kNoRow) entries.push_back({indices_[first + r], r});
    }
    const SparseMap map(std::move(entries));
    return {Append(map.starts), Append(map.sources), Append(map.lines)};
  }

  IndexList Allocate(size_t count) {
    const IndexList list = {RowCount(indices_.size()), RowCount(indices_.size() + count)};
    indices_.resize(list.end);
    return list;
  }

  IndexList Append(const std::vector<int32> &values) {
    const IndexList list = Allocate(values.size());
    std::copy(values.begin(), values.end(), indices_.begin() + list.begin);
    return list;
  }

  const Graph &graph_;
  bool backward_;
  std::span<const SequenceShape> shapes_;
  std::vector<const std::vector<StepDemand> *> demands_;
  std::span<const std::vector<int32>> known_;
  std::vector<PlannedStep> steps_;
  std::vector<RowTable> tables_;
  std::vector<int32> indices_;
};

}  // namespace

Plan Planner::Make(std::span<const SequenceShape> sequences) {
  if (remembered_frames_ > kMostRemembered) {
    demands_.clear();
    remembered_frames_ = 0;
  }
  std::vector<const std::vector<StepDemand> *> demands;
  for (const SequenceShape &shape : sequences) {
    const auto key = std::bit_cast<std::array<int32, 8>>(shape);
    if (!demands_.contains(key)) {
      const auto sequence = static_cast<int32>(demands.size());
      demands_.emplace(key, InSequence(sequence, [&] { return FindDemand(graph_, shape); }));
      remembered_frames_ += (shape.window.Size() + kFramesPerEntry) * std::ssize(graph_.steps);
    }
    demands.push_back(&demands_[key]);
  }
  return PlanBuilder(graph_, backward_, sequences, std::move(demands), {}).Build();
}

Plan Planner::Continue(const SequenceShape &sequence,
                       const std::vector<std::vector<int32>> &known) const {
  std::vector<FrameSet> known_sets(known.size());
  for (size_t s = 0; s < known.size(); ++s) {
    for (const int32 t : known[s]) known_sets[s].Insert(t);
  }
  const std::vector<StepDemand> demand = FindDemand(graph_, sequence, known_sets);
  return PlanBuilder(graph_, backward_, {&sequence, 1}, {&demand}, known).Build();
}

}  // namespace nnetkit
