#include "nnet/compute/plan.h"

#include <algorithm>
#include <numeric>

#include "cudamatrix/sparse.h"
#include "cudamatrix/upload-indices.h"
#include "matrix/error.h"

namespace nnetkit {
namespace {

/// The size of a planner's cache of demands, in frames times steps: some tens of megabytes.
constexpr int64 kMostRemembered = int64{1} << 26;
/// The fixed cost of an entry of that cache, counted as frames.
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
              std::vector<const Demand *> demands)
      : graph_(graph),
        backward_(backward),
        shapes_(shapes),
        demands_(std::move(demands)),
        steps_(graph.steps.size()),
        tables_(graph.steps.size()) {}

  Plan Build() && {
    for (const Group &group : graph_.groups) {
      const IndexRange steps = group.steps;
      for (int32 s = steps.begin; s < steps.end; ++s) {
        steps_[s].frames = ListFrames([&](int32 n) -> const FrameSet & { return Of(n, s).frames; });
      }
      if (group.IsLoop()) SliceLoop(group);
      for (int32 s = steps.begin; s < steps.end; ++s) FillTable(s);
      for (int32 s = steps.begin; s < steps.end; ++s) {
        PlanInput(s);
        if (backward_ && (group.IsLoop() || !PlanTaps(s))) PlanScatters(steps_[s]);
      }
    }
    return {std::move(steps_), UploadIndices(indices_)};
  }

 private:
  int32 NumSequences() const { return static_cast<int32>(shapes_.size()); }
  const StepDemand &Of(int32 sequence, int32 s) const { return (*demands_[sequence])[s]; }

  std::vector<Frame> ListFrames(const auto &frames_of) const {
    size_t count = 0;
    for (int32 n = 0; n < NumSequences(); ++n) count += frames_of(n).Count();
    std::vector<Frame> frames(RowCount(count));
    Frame *next = frames.data();
    for (int32 n = 0; n < NumSequences(); ++n)
      frames_of(n).ForEach([&](int32 t) { *next++ = {n, t}; });
    return frames;
  }

  /// Sorts the rows of a loop's steps into slices. With a delay of -3, the first slice holds times
  /// 0 to 2 of every sequence, the next 3 to 5, and so on. A read across time then always goes to
  /// an earlier slice, so all rows of one slice can be computed together.
  void SliceLoop(const Group &loop) {
    const int32 size = std::abs(loop.delay);
    const auto slice_of = [&](Frame f) {
      const int32 t = f.t - shapes_[f.sequence].outputs.first;  // Streams are at different times.
      return RoundDown(loop.delay < 0 ? t : -t, size) / size;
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
    int32 row = 0;
    for (int32 n = 0; n < NumSequences(); ++n) {
      const StepDemand &demand = Of(n, s);
      FrameSet times = demand.known;
      table.AddSequence((times |= demand.frames).Extent());
      demand.known.ForEach([&](int32 t) { table[{n, t}] = row++; });
    }
    steps_[s].known_rows = row;
    for (const Frame frame : steps_[s].frames) table[frame] = row++;
    std::vector<int32> kept;
    for (int32 n = 0; n < NumSequences(); ++n)
      Of(n, s).kept.ForEach([&](int32 t) { kept.push_back(table[{n, t}]); });
    steps_[s].kept = Append(kept);
  }

  void PlanInput(int32 s) {
    const Step &step = graph_.steps[s];
    PlannedStep &planned = steps_[s];
    const bool pools = step.GetWindow() || step.StageLength();
    if (pools) {
      planned.input_frames =
          ListFrames([&](int32 n) -> const FrameSet & { return Of(n, s).input_frames; });
      planned.ranges = step.GetWindow()
                           ? WindowRanges(*step.GetWindow(), planned.frames, planned.input_frames)
                           : StageRanges(s);
      planned.device_ranges = CuArray<IndexRange>(planned.ranges);
    }
    const std::vector<Frame> &rows = pools ? planned.input_frames : planned.frames;
    if (planned.slices.empty()) planned.slices = {{0, RowCount(rows.size())}};
    size_t number = 0;
    for (const Part &part : step.parts) {
      std::vector<PlannedRead> &reads = planned.parts.emplace_back();
      ForEachRead(part.expr, [&](const Read &read) {
        reads.push_back({&read, MapRows(s, number++, read, rows)});
      });
    }
  }

  void PlanScatters(PlannedStep &planned) {
    for (std::vector<PlannedRead> &reads : planned.parts) {
      for (PlannedRead &read : reads) {
        if (read.rows.Size() == 0) continue;
        for (const IndexRange slice : planned.slices) {
          read.scatters.push_back(
              Transpose(read.rows.begin + slice.begin, slice.Size(), read.read->step));
        }
      }
    }
  }

  /// Whether the step is a linear map of several frames of one source, of whose rows it reads
  /// nearly all: its backward products cover every one.
  bool IsTdnnLayer(int32 s) const {
    const Step &step = graph_.steps[s];
    if (step.parts.size() < 2 || step.GetComponent() == nullptr ||
        !step.GetComponent()->AsLinearMap())
      return false;
    const int32 source = step.parts[0].expr.read.step;
    const auto is_tap = [&](const Part &part) {
      return part.expr.kind == Expr::Kind::kRead && part.expr.read.step == source &&
             part.expr.read.scale == 1 && part.dim == graph_.steps[source].dim;
    };
    // A bottleneck may leave more of the source's rows unread: as a TDNN layer it avoids copying
    // its wide input for each tap.
    const double most_rows =
        (4 * step.dim <= graph_.steps[source].dim ? 1.6 : 1.25) * steps_[s].NumRows();
    return std::ranges::all_of(step.parts, is_tap) && most_rows > 0 &&
           steps_[source].NumRows() <= most_rows;
  }

  /// False if the step is no TDNN layer, or a tap reads some row twice and so has no inverse.
  bool PlanTaps(int32 s) {
    if (!IsTdnnLayer(s)) return false;
    const int32 num_rows = steps_[s].NumRows(), stride = SampleObserver::Stride(num_rows);
    std::vector<PlannedTap> taps;
    for (const std::vector<PlannedRead> &reads : steps_[s].parts) {
      IndexList rows = reads[0].rows;
      if (rows.Size() == 0) {
        rows = Allocate(num_rows);
        std::iota(indices_.begin() + rows.begin, indices_.end(), 0);
      }
      std::vector<int32> inverse(steps_[reads[0].read->step].NumRows(), kNoRow), sampled;
      for (int32 r = 0; r < num_rows; ++r) {
        const int32 row = indices_[rows.begin + r];
        if (row != kNoRow && std::exchange(inverse[row], r) != kNoRow) return false;
      }
      for (int64 r = 0; r < num_rows; r += stride) sampled.push_back(indices_[rows.begin + r]);
      taps.push_back({rows, Append(inverse), Append(sampled)});
    }
    steps_[s].taps = std::move(taps);
    return true;
  }

  std::vector<IndexRange> StageRanges(int32 s) const {
    std::vector<IndexRange> ranges;
    for (int32 n = 0, row = 0; n < NumSequences(); ++n, row = ranges.back().end) {
      ranges.push_back({row, row + Of(n, s).input_frames.Count()});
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

  /// Plans one read. `number` is its place among the step's reads.
  IndexList MapRows(int32 s, size_t number, const Read &read, std::span<const Frame> rows) {
    const IndexList list = Allocate(rows.size());
    int32 *map = indices_.data() + list.begin;

    RowTable &table = tables_[read.step];
    bool is_always_used = true;
    for (int32 n = 0; n < NumSequences(); ++n)
      is_always_used = is_always_used && Of(n, s).reads[number] == Of(n, s).input_frames;
    bool is_identity = true;
    for (int32 r = 0; r < list.Size();) {
      const int32 n = rows[r].sequence;
      const IndexRange distinct = Of(n, read.step).distinct;
      const FrameSet &used = Of(n, s).reads[number];
      const auto map_run = [&](const auto &is_used, const auto &time) {
        for (; r < list.Size() && rows[r].sequence == n; ++r) {
          const int32 t = rows[r].t;
          map[r] = is_used(t) ? table[{n, std::clamp(time(t), distinct.begin, distinct.end - 1)}]
                              : kNoRow;
          is_identity = is_identity && map[r] == r;
        }
      };
      // Nearly every read is a plain offset, and this loop is most of the time of planning.
      if (read.time.IsShift() && is_always_used) {
        map_run([](int32) { return true; },
                [shift = read.time.Shift()](int32 t) { return t + shift; });
      } else {
        map_run([&](int32 t) { return used.Contains(t); }, read.time);
      }
    }
    if (!is_identity) return list;
    indices_.resize(list.begin);
    return {};
  }

  /// Transposes the row map of `count` indices from `first` on. Repeats of a row stay in order, so
  /// sums do too. A map that reads most rows of its source gets a line for every row, and needs no
  /// targets.
  Scatter Transpose(int32 first, int32 count, int32 source) {
    std::vector<SparseMap::Entry> entries;
    entries.reserve(count);
    for (int32 r = 0; r < count; ++r) {
      if (indices_[first + r] != kNoRow) entries.push_back({indices_[first + r], r});
    }
    const SparseMap map(std::move(entries));
    const int32 source_rows = steps_[source].NumRows();
    if (2 * std::ssize(map.lines) <= source_rows)
      return {Append(map.starts), Append(map.sources), Append(map.lines)};
    const IndexList starts = Allocate(source_rows + size_t{1});
    for (int32 row = 0, line = 0; row < starts.Size(); ++row) {
      indices_[starts.begin + row] = map.starts[line];
      if (line < std::ssize(map.lines) && map.lines[line] == row) ++line;
    }
    return {starts, Append(map.sources), {}};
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
  std::vector<const Demand *> demands_;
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
  std::vector<const Demand *> demands;
  for (const SequenceShape &shape : sequences) {
    const auto key = std::bit_cast<std::array<int32, 8>>(shape);
    if (!demands_.contains(key)) {
      const auto sequence = static_cast<int32>(demands.size());
      demands_.emplace(key, InSequence(sequence, [&] { return FindDemand(graph_, shape); }));
      remembered_frames_ += (shape.window.Size() + kFramesPerEntry) * std::ssize(graph_.steps);
    }
    demands.push_back(&demands_[key]);
  }
  return Make(sequences, std::move(demands));
}

Plan Planner::Make(std::span<const SequenceShape> sequences,
                   std::vector<const Demand *> demands) const {
  return PlanBuilder(graph_, backward_, sequences, std::move(demands)).Build();
}

}  // namespace nnetkit
