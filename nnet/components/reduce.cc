// Components that reduce parts of a row, or the frames of a sequence.

#include <algorithm>

#include "matrix/text.h"
#include "nnet/components/row-shape.h"

namespace nnetkit {
namespace {

class ReducingComponent : public ComponentBase {
 public:
  int32 InputDim() const final { return input_dim_; }
  int32 OutputDim() const final { return output_dim_; }
  uint32 Properties() const final {
    const bool is_linear = op_ == cu::ReduceOp::kSum || op_ == cu::ReduceOp::kMean;
    return is_linear ? 0 : kBackpropNeedsInput | kBackpropNeedsOutput;
  }

  void Propagate(const PropagateArgs &args) const final {
    cu::Run(cu::Reduce{op_, layout_, args.rows.device_ranges, args.in, args.out});
    CopyScaled(scale_, args.out, args.out);
  }

  void Backprop(const BackpropArgs &args) const final {
    if (args.in_deriv == nullptr) return;
    cu::Run(cu::DiffReduce{op_, layout_, args.rows.device_ranges, args.in_value, args.out_value,
                           args.out_deriv, *args.in_deriv});
    CopyScaled(scale_, *args.in_deriv, *args.in_deriv);
  }

 protected:
  void ListDims(Fields &fields) {
    fields.Required("input-dim", "<InputDim>", &input_dim_, kPositive);
    fields.Required("output-dim", "<OutputDim>", &output_dim_, kPositive);
  }

  /// Each output column reduces neighbouring columns, or else the same column of each block.
  void ReduceGroups(cu::ReduceOp op, bool neighbours) {
    CheckDivides("output-dim", output_dim_, "input-dim", input_dim_);
    const int32 group = input_dim_ / output_dim_, axis = neighbours ? 1 : 0;
    const int32 sizes[] = {neighbours ? output_dim_ : group, neighbours ? group : output_dim_};
    op_ = op;
    layout_ = cu::ReduceShape::Of(sizes, {&axis, 1});
  }

  int32 input_dim_ = 0;
  int32 output_dim_ = 0;
  cu::ReduceOp op_ = cu::ReduceOp::kSum;
  cu::ReduceShape layout_;
  BaseFloat scale_ = 1;  ///< Only for sums.
};

}  // namespace

/// Reduces a row over axes of its shape, and perhaps each sequence over time, in one pass.
/// Config:  op=mean (dim=512 | shape=8,64) axes=0,time
class ReduceComponent final : public ComponentImpl<ReduceComponent, ReducingComponent> {
 public:
  static constexpr std::string_view kType = "ReduceComponent";

  std::optional<int32> StageLength() const override {
    return over_time_ ? std::optional(1) : std::nullopt;
  }

 private:
  static constexpr std::string_view kOps[] = {
      "sum", "mean",   "max",       "min",          "l1",
      "l2",  "stddev", "logsumexp", "weighted-sum", "softmax-weighted-sum"};

  void ListFields(Fields &fields) override {
    fields.Choice("op", "<Op>", &op_, kOps, Field::kRequired);
    shape_.ListFields(fields);
    fields.Required("axes", "<Axes>", &axes_);
  }

  void Finish() override {
    const int32 size = shape_.CheckedSize();
    const std::vector<int32> axes = InContext("axes", [&] { return ParseAxes(); });
    if (cu::IsWeighted(op_) && !axes.empty())
      Fail("a weighted sum takes only axes=time, got axes={}", axes_);
    layout_ = cu::ReduceShape::Of(shape_.Sizes(), axes);
    input_dim_ = CheckedDim("input-dim", {int64{size} + (cu::IsWeighted(op_) ? 1 : 0)});
    output_dim_ = static_cast<int32>(layout_.NumKept());
  }

  /// Returns the axes of the shape, notes whether time is named, and makes `axes_` one token.
  std::vector<int32> ParseAxes() {
    constexpr int32 kTime = -1;
    std::vector<int32> axes;
    std::string token;
    for (const std::string_view word : Split(axes_, ",")) {
      axes.push_back(word == "time" ? kTime : shape_.CheckedAxis(Parse<int32>(word)));
      token.append(token.empty() ? "" : ",").append(word);
    }
    if (axes.empty()) Fail("the list is empty");
    std::sort(axes.begin(), axes.end());
    if (std::adjacent_find(axes.begin(), axes.end()) != axes.end()) {
      Fail("{} names an axis twice", Quoted(token));
    }
    axes_ = token;
    over_time_ = std::erase(axes, kTime) > 0;
    return axes;
  }

  RowShape shape_;
  std::string axes_;
  bool over_time_ = false;
};

/// The 2-norm of each group of neighbouring columns. Config:  input-dim=2000 output-dim=250
class PnormComponent final : public ComponentImpl<PnormComponent, ReducingComponent> {
 public:
  static constexpr std::string_view kType = "PnormComponent";

 private:
  void ListFields(Fields &fields) override { ListDims(fields); }
  void Finish() override { ReduceGroups(cu::ReduceOp::kL2, true); }
};

/// The sum of a row's blocks, times `scale`. Config:  input-dim=640 output-dim=64 [scale=1]
class SumBlockComponent final : public ComponentImpl<SumBlockComponent, ReducingComponent> {
 public:
  static constexpr std::string_view kType = "SumBlockComponent";

 private:
  void ListFields(Fields &fields) override {
    ListDims(fields);
    fields.Optional("scale", "<Scale>", &scale_);
  }
  void Finish() override { ReduceGroups(cu::ReduceOp::kSum, false); }
};

template std::unique_ptr<Component> MakeComponent<ReduceComponent>();
template std::unique_ptr<Component> MakeComponent<PnormComponent>();
template std::unique_ptr<Component> MakeComponent<SumBlockComponent>();

}  // namespace nnetkit
