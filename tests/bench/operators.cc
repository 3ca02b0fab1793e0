// Whole components, on the rows that pytorch.py times too.

#include <fmt/format.h>

#include <random>

#include "cudamatrix/device.h"
#include "nnet/component.h"
#include "nnet/config-line.h"
#include "tests/bench/bench.h"

namespace nnetkit::bench {
namespace {

constexpr int32 kDim = 1536;

/// A component and a minibatch for it: `size` values, or one index for each kDim of them. If it
/// ends a stage, the sequences have 64 and 192 frames in turn.
class Step {
 public:
  Step(const std::string &config, int64 size, bool backward) : backward_(backward) {
    ConfigLine line(config);
    component_ = NewComponent(line, random_);
    const int32 dim = component_->InputDim();
    const auto rows = static_cast<int32>(size / (TakesIndices() ? kDim : dim));
    in_ = TakesIndices() ? RandomIndices(rows) : RandomMatrix(rows, dim);

    const std::optional<int32> stage_length = component_->StageLength();
    for (int32 r = 0; r < rows; r = ranges_.back().end) {
      const int32 length = !stage_length ? rows : ranges_.size() % 2 == 0 ? 64 : 192;
      for (int32 t = 0; t < stage_length.value_or(length); ++t)
        frames_.push_back({static_cast<int32>(ranges_.size()), t});
      ranges_.push_back({r, r + length});
    }
    if (!stage_length) ranges_.clear();
    device_ranges_ = CuArray<IndexRange>(ranges_);
    out_ = CuMatrix(static_cast<int32>(frames_.size()), component_->OutputDim());
    if (!backward) return;
    out_deriv_ = RandomMatrix(out_.NumRows(), out_.NumCols());
    in_deriv_ = CuMatrix(rows, dim);
    for (const CuView parameter : component_->Parameters())
      gradients_.push_back({CuMatrix(parameter.rows, parameter.cols)});
  }

  void Run() {
    const Rows rows{.frames = frames_, .ranges = ranges_, .device_ranges = device_ranges_};
    std::unique_ptr<Memo> memo;
    component_->Propagate({.in = in_,
                           .out = out_,
                           .rows = rows,
                           .training = true,
                           .memo = backward_ ? &memo : nullptr});
    if (!backward_) return;
    for (Gradient &gradient : gradients_) gradient.rows.clear();
    const CuView in_deriv = in_deriv_;
    component_->Backprop({.in_value = in_,
                          .out_value = out_,
                          .out_deriv = out_deriv_,
                          .in_deriv = TakesIndices() ? nullptr : &in_deriv,
                          .gradient = gradients_,
                          .rows = rows,
                          .training = true,
                          .memo = memo.get()});
  }

 private:
  bool TakesIndices() const { return component_->InputDim() == 1; }

  CuMatrix RandomIndices(int32 count) {
    Matrix indices(count, 1);
    for (int32 r = 0; r < count; ++r) indices(r, 0) = static_cast<float>(random_() % count);
    return CuMatrix(indices.View());
  }

  bool backward_;
  RandomEngine random_;
  std::unique_ptr<Component> component_;
  std::vector<Frame> frames_;
  std::vector<IndexRange> ranges_;
  CuArray<IndexRange> device_ranges_;
  CuMatrix in_;
  CuMatrix out_;
  CuMatrix out_deriv_;
  CuMatrix in_deriv_;
  std::vector<Gradient> gradients_;
};

void TimeOperators(int32 rows) {
  Table table(fmt::format("operators on {} x {}", rows, kDim));
  const auto time = [&](std::string_view name, double matrices, std::string_view type,
                        const std::string &options) {
    table.Row(name, [&] {
      Step step(fmt::format("type={}Component {}", type, options), int64{rows} * kDim,
                name.ends_with("backward"));
      return CopyYardstick(rows, kDim).Rate(matrices, [&] { step.Run(); });
    });
  };
  const std::string dim = fmt::format("dim={}", kDim);
  const std::string image = "channels=64 spatial-dim=1024 epsilon=1e-3";
  const std::string lookup = fmt::format("mode=table num-rows={} {}", rows, dim);
  time("batch-norm forward", 3, "BatchNorm", dim);
  time("batch-norm forward+backward", 8, "BatchNorm", dim);
  time("normalize forward", 2, "Normalize", dim);
  time("normalize forward+backward", 5, "Normalize", dim);
  time("spatial-bn NCHW forward+backward", 8, "SpatialBN", image + " order=NCHW");
  time("spatial-bn NHWC forward+backward", 8, "SpatialBN", image + " order=NHWC");
  time("reduce mean over time", 1, "Reduce", dim + " op=mean axes=time");
  time("reduce l2 over rows' axis", 1, "Reduce", dim + " op=l2 axes=0");
  time("gather table", 2, "Gather", lookup);
  time("gather table forward+backward", 4, "Gather", lookup);
  time("lengths-pad", 2.5, "LengthsPad", dim + " target-length=192");
}

}  // namespace

void Operators() {
  for (const int32 rows : UsingGpu() ? std::vector{131072, 8192} : std::vector{16384})
    TimeOperators(rows);
}

}  // namespace nnetkit::bench
