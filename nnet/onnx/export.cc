// Turns the steps of a graph into tensors of [batch, time, dim], each on its grid of times.

#include "nnet/onnx/export.h"

#include <algorithm>

#include "matrix/error.h"
#include "nnet/compute/context.h"
#include "nnet/compute/optimize.h"
#include "nnet/inference/engine.h"
#include "nnet/onnx/layers.h"
#include "nnet/onnx/timing.h"

namespace nnetkit::exporter {
namespace {

class Exporter {
 public:
  Exporter(const Nnet &nnet, const Graph &graph, const ExportOptions &options)
      : graph_(graph),
        options_(options),
        // A stage reads every frame, so then nothing is skipped until the output.
        stride_(graph.HasStages() ? 1 : options.frame_subsampling_factor),
        timings_(FindTimings(graph, stride_, options.xvector)),
        features_(b_.Input("input", {"batch", "time", nnet.OutputDim(nnet.GetNode("input"))})) {}

  std::string Export() && {
    b_.SetScope("input");
    if (options_.xvector) PadToShortestChunk();
    for (const Step &step : graph_.steps) {
      b_.SetScope(step.name);
      InStep(step, [&] { values_.push_back(Compute(step, timings_[values_.size()])); });
    }
    AddOutput();
    return b_.Serialize();
  }

 private:
  /// Pads with copies of the edge frames, the smaller half on the left.
  void PadToShortestChunk() {
    const Tensor frames = b_.Size(features_, kTimeAxis);
    const Tensor length = b_.Op("Max", {frames, b_.Integer(options_.min_chunk_size)});
    const Tensor before = b_.Op("Div", {b_.Op("Sub", {length, frames}), b_.Integer(2)});
    const Tensor times = b_.Op("Range", {b_.Integer(0), length, b_.Integer(1)});
    features_ = NearestFrames(features_, b_.Op("Sub", {times, before}));
    const int32 fewest = FewestFramesForOneOutput(graph_);
    if (fewest <= std::max(options_.min_chunk_size, 1)) return;
    const Tensor enough = b_.Op("GreaterOrEqual", {length, b_.Integer(fewest)});
    features_ = b_.Checked(features_, enough, "too_few_frames");
  }

  void AddOutput() {
    const Step &output = graph_.Output();
    if (options_.xvector) {
      const Tensor first = b_.Gather(values_.back(), kTimeAxis, b_.Integer(0));
      return b_.Output(first, "output", {"batch", output.dim});
    }
    const int32 factor = options_.frame_subsampling_factor;
    Extent time = factor == 1 ? "time" : "subsampled_time";
    if (output.axis != kInputAxis) time = DivideUp(output.axis, factor);
    b_.Output(b_.Slice(values_.back(), kTimeAxis, 0, kToEnd, factor / stride_), "output",
              {"batch", time, output.dim});
  }

  Tensor Compute(const Step &step, const StepTiming &timing) {
    if (step.Is<op::Features>()) return Padded(features_, step.axis, timing.output);
    if (step.Is<op::Ivector>()) {
      const Tensor ivector = b_.Input("ivector", {"batch", step.dim});
      return b_.Op("Unsqueeze", {ivector, b_.Integers({kTimeAxis})});
    }
    if (step.parts.empty()) return ConstantRow(step);
    if (step.GetComponent() == nullptr) return InputOf(step, timing.input);
    if (step.GetComponent()->Type() == "TimeHeightConvolutionComponent")
      return Convolve(step, timing);
    Tensor in = InputOf(step, timing.input);
    if (step.GetWindow()) in = FramesInWindow(in, timing.input.value(), *step.GetWindow());
    Tensor out = ExportLayer(b_, *step.GetComponent(), in);
    return step.StageLength() ? Padded(out, step.axis, timing.output) : out;
  }

  Tensor ConstantRow(const Step &step) {
    b_.CheckRoom(step.dim);
    if (step.GetComponent() == nullptr)
      return Repeated(b_.Floats(Vector(step.dim, step.As<op::Constant>()->value)), b_.Integer(1));
    return Repeated(b_.Floats(Evaluate(*step.GetComponent(), Matrix(1, 0)).Row(0)), b_.Integer(1));
  }

  /// A convolution's taps read one source, so Conv can take them from the frames in between.
  Tensor Convolve(const Step &step, const StepTiming &timing) {
    const Grid grid = timing.output.value_or(Grid{});
    const std::vector<Tap> taps = step.GetComponent()->Taps();
    Grid all = grid.Shifted(taps[0].offset);
    for (const Tap &tap : taps) all = Union(all, grid.Shifted(tap.offset));
    if (!timing.output) Fail("it is a convolution over what has no frames");
    const bool is_spliced = taps.size() > 1 || taps[0].offset != 0;
    const Tensor in =
        is_spliced ? PartOn(step, step.parts[0], all.Shifted(-taps[0].offset)) : InputOf(step, all);
    return ExportConvolution(b_, *step.GetComponent(), in, all.stride, grid.stride);
  }

  /// The frames of the window at t = 0 that exist.
  Tensor FramesInWindow(const Tensor &frames, Grid grid, const Window &window) {
    const int32 first = RoundUp(std::max(grid.first, -window.left), window.stride);
    return b_.Slice(frames, kTimeAxis, first - grid.first, window.right + 1 - grid.first,
                    window.stride);
  }

  Tensor InputOf(const Step &step, const std::optional<Grid> &grid) {
    std::vector<Tensor> parts;
    parts.reserve(step.parts.size());
    for (const Part &part : step.parts) parts.push_back(PartOn(step, part, grid));
    return b_.Concat(parts, kColumnAxis);
  }

  Tensor PartOn(const Step &step, const Part &part, const std::optional<Grid> &grid) {
    bool has_frames = false;
    Tensor sum;
    ForEachRead(part.expr, [&](const Read &read) {
      has_frames = has_frames || (timings_[read.step].output && !read.time.IsFixed());
      const Tensor term = Fetch(read, part.dim, grid);
      sum = sum.name.empty() ? term : b_.Op("Add", {sum, term});
    });
    if (has_frames || !grid) return sum;
    return Repeated(sum, b_.Size(Times(InputAxis(graph_, step), *grid), 0));
  }

  /// The values that `read` takes on `grid`; one row if they are the same at all times.
  Tensor Fetch(const Read &read, int32 dim, const std::optional<Grid> &grid) {
    Tensor x = values_[read.step];
    if (const std::optional<Grid> &has = timings_[read.step].output) {
      const Grid wanted = SourceGrid(read, grid);
      const int64 begin = (wanted.first - has->first) / has->stride;
      const int64 unused = (has->overhang - wanted.overhang) / has->stride;
      const int64 end = read.time.IsFixed() ? begin + 1 : (unused == 0 ? kToEnd : -unused);
      x = b_.Slice(x, kTimeAxis, begin, end, wanted.stride / has->stride);
    }
    if (dim < graph_.steps[read.step].dim) x = b_.Slice(x, kColumnAxis, read.col, read.col + dim);
    return b_.Scaled(x, read.scale);
  }

  /// `row` for each sequence, `count` times.
  Tensor Repeated(const Tensor &row, const Tensor &count) {
    const Tensor axis = b_.Integers({0});
    const Tensor shape = b_.Concat({b_.Op("Unsqueeze", {b_.Size(features_, kBatchAxis), axis}),
                                    b_.Op("Unsqueeze", {count, axis}), b_.Integers({1})},
                                   0);
    return b_.Op("Expand", {row, shape});
  }

  Tensor Times(int32 axis, Grid grid) {
    Tensor last = axis == kInputAxis ? LastFrame(features_) : b_.Integer(axis - 1);
    if (stride_ > 1) last = b_.Op("Sub", {last, b_.Op("Mod", {last, b_.Integer(stride_)})});
    const Tensor end = b_.Op("Add", {last, b_.Integer(grid.overhang + 1)});
    return b_.Op("Range", {b_.Integer(grid.first), end, b_.Integer(grid.stride)});
  }

  /// All the frames of an axis, on a grid that may pass their ends.
  Tensor Padded(const Tensor &frames, int32 axis, const std::optional<Grid> &grid) {
    if (grid == Grid{} && stride_ == 1) return frames;
    return NearestFrames(frames, Times(axis, grid.value()));
  }

  Tensor NearestFrames(const Tensor &frames, const Tensor &times) {
    return b_.Gather(frames, kTimeAxis, b_.Op("Clip", {times, b_.Integer(0), LastFrame(frames)}));
  }

  Tensor LastFrame(const Tensor &frames) {
    return b_.Op("Sub", {b_.Size(frames, kTimeAxis), b_.Integer(1)});
  }

  const Graph &graph_;
  const ExportOptions &options_;
  int32 stride_;
  std::vector<StepTiming> timings_;
  Builder b_;
  Tensor features_;
  std::vector<Tensor> values_;  ///< Of the steps so far.
};

}  // namespace

std::string ExportOnnx(const Nnet &nnet, const ExportOptions &options) {
  const Graph graph = TrainingGraph(nnet, {{options.output_node}});
  std::string bytes = Exporter(nnet, graph, options).Export();
  WarnOfMissingStats(nnet, graph);
  return bytes;
}

}  // namespace nnetkit::exporter
