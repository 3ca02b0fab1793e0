// Kaldi's pooling over a sliding window, in two components: one sums frames, the other turns the
// sums in its window into means and deviations.

#include <cmath>

#include "nnet/components/common.h"
#include "nnet/components/pools-moments.h"

namespace nnetkit {
namespace {

/// For each of `num_rows` input rows, the ranges that hold it.
CuArray<IndexRange> Covers(std::span<const IndexRange> ranges, int32 num_rows) {
  std::vector<IndexRange> covers(num_rows);
  IndexRange cover;
  for (int32 r = 0; r < num_rows; ++r) {
    while (cover.end < std::ssize(ranges) && ranges[cover.end].begin <= r) ++cover.end;
    while (cover.begin < cover.end && ranges[cover.begin].end <= r) ++cover.begin;
    covers[r] = cover;
  }
  return CuArray<IndexRange>(covers);
}

void SumRanges(CuSpan<const IndexRange> ranges, CuConstView in, CuView out) {
  if (ranges.Empty()) return;
  const cu::ReduceShape shape = cu::ReduceShape::Of({&in.cols, 1}, {});
  cu::Run(cu::Reduce{cu::ReduceOp::kSum, shape, ranges, in, out});
}

/// The transpose of SumRanges.
void SumCovers(const Rows &rows, CuConstView out_deriv, CuView in_deriv) {
  SumRanges(Covers(rows.ranges, in_deriv.rows), out_deriv, in_deriv);
}

/// Extraction and pooling as one component, straight from the frames. It needs no matrix of
/// squares, and its variance is accurate whatever the mean. Only the planner makes one.
class PooledMoments final : public ComponentImpl<PooledMoments>, public PoolsMoments {
 public:
  static constexpr std::string_view kType = "PooledMoments";

  PooledMoments(int32 dim, Window window, int32 log_counts, std::optional<cu::SecondMoment> second)
      : dim_(dim), window_(window), log_counts_(log_counts), second_(second) {}

  int32 InputDim() const override { return dim_; }
  int32 OutputDim() const override { return log_counts_ + (second_ ? 2 : 1) * dim_; }
  uint32 Properties() const override { return kBackpropNeedsInput | kBackpropNeedsOutput; }
  std::optional<Window> GetWindow() const override { return window_; }

  void Propagate(const PropagateArgs &args) const override {
    WriteLogCounts([&](int32 r) { return args.rows.ranges[r].Size(); }, args.out);
    if (!second_) {
      CuMatrix variance(args.out.rows, dim_, Init::kUndefined);
      return cu::Run(cu::RangeMoments{args.rows.device_ranges, args.in, Mean(args.out), variance});
    }
    const CuView variance = args.out.ColRange(log_counts_ + dim_, dim_);
    cu::Run(cu::RangeMoments{args.rows.device_ranges, args.in, Mean(args.out), variance});
    cu::Run(cu::FinishMoments{*second_, Mean(args.out), variance});
  }

  void PropagateMoments(const WindowMoments &moments, CuView out) const override {
    WriteLogCounts([&](int32 r) { return moments.counts[r]; }, out);
    Upload(moments.means, Mean(out));
    if (!second_) return;
    const CuView variance = out.ColRange(log_counts_ + dim_, dim_);
    Upload(moments.variances, variance);
    cu::Run(cu::FinishMoments{*second_, Mean(out), variance});
  }

  void Backprop(const BackpropArgs &args) const override {
    if (args.in_deriv == nullptr) return;
    CuMatrix both(args.out_deriv.rows, 2 * dim_, second_ ? Init::kUndefined : Init::kZero);
    const CuView mean_deriv = both.View().ColRange(0, dim_);
    if (second_) {
      cu::Run(cu::DiffFinishMoments{.second = *second_,
                                    .out_value = args.out_value.ColRange(log_counts_, 2 * dim_),
                                    .out_deriv = args.out_deriv.ColRange(log_counts_, 2 * dim_),
                                    .in_deriv = both});
    } else {
      CopyScaled(1, Mean(args.out_deriv), mean_deriv);
    }
    cu::Run(cu::DiffRangeMoments{
        args.rows.device_ranges, Covers(args.rows.ranges, args.in_value.rows), args.in_value,
        Mean(args.out_value), mean_deriv, both.View().ColRange(dim_, dim_), *args.in_deriv});
  }

 private:
  void ListFields(Fields &fields) override {
    fields.Optional("num-log-count-features", "", &log_counts_);
    if (!second_) return;
    fields.Optional("output-stddevs", "", &second_->stddev);
    fields.Optional("variance-floor", "", &second_->floor);
  }

  template <class AnyView>
  AnyView Mean(AnyView out) const {
    return out.ColRange(log_counts_, dim_);
  }

  void WriteLogCounts(const auto &count_of_row, CuView out) const {
    if (log_counts_ == 0) return;
    Matrix logs(out.rows, log_counts_, Init::kUndefined);
    for (int32 r = 0; r < out.rows; ++r) {
      for (BaseFloat &value : logs.Row(r))
        value = std::log(static_cast<BaseFloat>(count_of_row(r)));
    }
    Upload(logs, out.ColRange(0, log_counts_));
  }

  int32 dim_;
  Window window_;
  int32 log_counts_;
  std::optional<cu::SecondMoment> second_;
};

}  // namespace

/// Adds the rows of (count, sums) in a window, and gives log counts and sums over the count; with
/// output-stddevs, deviations take the place of the mean squares.
/// Config:  input-dim=3001 left-context=0 right-context=10000 [input-period=1]
///          [num-log-count-features=0] [output-stddevs=false] [variance-floor=1e-10]
class StatisticsPoolingComponent final : public ComponentImpl<StatisticsPoolingComponent>,
                                         public PoolsMoments {
 public:
  static constexpr std::string_view kType = "StatisticsPoolingComponent";

  int32 InputDim() const override { return input_dim_; }
  int32 OutputDim() const override { return input_dim_ - 1 + log_counts_; }
  uint32 Properties() const override { return kBackpropNeedsOutput; }
  std::optional<Window> GetWindow() const override {
    return Window{left_, right_, period_, period_};
  }

  void Propagate(const PropagateArgs &args) const override {
    CuMatrix sums(args.out.rows, input_dim_, Init::kUndefined);
    SumRanges(args.rows.device_ranges, args.in, sums);
    cu::Run(cu::MomentsFromSums{second_, log_counts_, sums, args.out});
    Remember(args, std::move(sums));
  }

  void PropagateMoments(const WindowMoments &moments, CuView out) const override {
    Matrix sums = moments.means;
    for (int32 r = 0; r < out.rows; ++r) {
      for (BaseFloat &value : sums.Row(r)) value *= static_cast<BaseFloat>(moments.counts[r]);
    }
    cu::Run(cu::MomentsFromSums{second_, log_counts_, CuMatrix(sums), out});
  }

  void Backprop(const BackpropArgs &args) const override {
    if (args.in_deriv == nullptr) return;
    const auto &sums = Recall<CuMatrix>(args.memo);
    CuMatrix moment_deriv(args.out_deriv.ColRange(log_counts_, input_dim_ - 1));
    if (second_.stddev) {
      const CuConstView moments = args.out_value.ColRange(log_counts_, input_dim_ - 1);
      cu::Run(cu::DiffFinishMoments{second_, true, moments, moment_deriv, moment_deriv});
    }
    CuMatrix sums_deriv(sums.NumRows(), input_dim_, Init::kUndefined);
    cu::Run(cu::DiffMomentsFromSums{sums, args.out_deriv.ColRange(0, log_counts_), moment_deriv,
                                    sums_deriv});
    SumCovers(args.rows, sums_deriv, *args.in_deriv);
  }

  /// The fusion of this pooling with an extraction of frames `dim` wide, whose window is
  /// `extraction`. Null if the two do not amount to the moments of one run of frames.
  std::unique_ptr<Component> After(Window extraction, int32 dim, bool has_squares) const {
    if (extraction.period != period_ || (second_.stddev && !has_squares)) return nullptr;
    const Window window{left_, right_ - right_ % period_ + extraction.right, extraction.stride,
                        period_};
    return std::make_unique<PooledMoments>(dim, window, log_counts_,
                                           has_squares ? std::optional(second_) : std::nullopt);
  }

 private:
  void ListFields(Fields &fields) override {
    fields.Required("input-dim", "<InputDim>", &input_dim_, kPositive);
    fields.Optional("input-period", "<InputPeriod>", &period_, kTimePeriod);
    fields.Required("left-context", "<LeftContext>", &left_, kTimeSpan);
    fields.Required("right-context", "<RightContext>", &right_, kTimeSpan);
    fields.Optional("num-log-count-features", "<NumLogCountFeatures>", &log_counts_, kNonNegative);
    fields.Optional("output-stddevs", "<OutputStddevs>", &second_.stddev);
    fields.Optional("variance-floor", "<VarianceFloor>", &second_.floor, kPositive);
  }

  void Finish() override {
    if (input_dim_ < 2) Fail("input-dim must be 2 or more: a count, then sums");
    if (second_.stddev && input_dim_ % 2 == 0) {
      Fail("output-stddevs needs an odd input-dim (a count, sums, sums of squares), got {}",
           input_dim_);
    }
    if (left_ + right_ == 0) Fail("left-context and right-context are both 0");
    CheckDivides("input-period", period_, "left-context", left_);
    CheckedDim("output-dim", {int64{input_dim_} - 1 + log_counts_});
  }

  int32 input_dim_ = 0;
  int32 period_ = 1;
  int32 left_ = 0;
  int32 right_ = 0;
  int32 log_counts_ = 0;
  cu::SecondMoment second_{.floor = 1e-10f};
};

/// Gives (count, sum, sum of squares) of every input-period-th frame of each output period.
/// Config:  input-dim=1500 [input-period=1] [output-period=1] [include-variance=true]
class StatisticsExtractionComponent final : public ComponentImpl<StatisticsExtractionComponent> {
 public:
  static constexpr std::string_view kType = "StatisticsExtractionComponent";

  int32 InputDim() const override { return dim_; }
  int32 OutputDim() const override { return output_dim_; }
  uint32 Properties() const override { return kBackpropNeedsInput; }
  std::optional<Window> GetWindow() const override { return Period(); }

  std::unique_ptr<Component> FusedWith(const Component &next) const override {
    const auto *pooling = dynamic_cast<const StatisticsPoolingComponent *>(&next);
    if (pooling == nullptr || pooling->InputDim() != OutputDim()) return nullptr;
    return pooling->After(Period(), dim_, has_squares_);
  }

  void Propagate(const PropagateArgs &args) const override {
    const CuSpan<const IndexRange> ranges = args.rows.device_ranges;
    SumRanges(ranges, FilledVector(args.in.rows, 1).View().AsRows().Reshaped(1),
              args.out.ColRange(0, 1));
    SumRanges(ranges, args.in, args.out.ColRange(1, dim_));
    if (!has_squares_) return;
    CuMatrix squares(args.in.rows, dim_, Init::kUndefined);
    cu::Run(cu::Multiply{.a = args.in, .b = args.in, .out = squares});
    SumRanges(ranges, squares, args.out.ColRange(1 + dim_, dim_));
  }

  void Backprop(const BackpropArgs &args) const override {
    if (args.in_deriv == nullptr) return;
    SumCovers(args.rows, args.out_deriv.ColRange(1, dim_), *args.in_deriv);
    if (!has_squares_) return;
    CuMatrix deriv(args.in_value.rows, dim_, Init::kUndefined);
    SumCovers(args.rows, args.out_deriv.ColRange(1 + dim_, dim_), deriv);
    cu::Run(cu::Multiply{.a = deriv, .b = args.in_value, .out = deriv});
    cu::Run(cu::Axpby{.alpha = 2, .in = deriv, .beta = 1, .out = *args.in_deriv});
  }

 private:
  void ListFields(Fields &fields) override {
    fields.Required("input-dim", "<InputDim>", &dim_, kPositive);
    fields.Optional("input-period", "<InputPeriod>", &input_period_, kTimePeriod);
    fields.Optional("output-period", "<OutputPeriod>", &output_period_, kTimePeriod);
    fields.Optional("include-variance", "<IncludeVarinance>", &has_squares_);  // Kaldi's spelling.
  }

  void Finish() override {
    CheckDivides("input-period", input_period_, "output-period", output_period_);
    output_dim_ = CheckedDim("output-dim", {1 + int64{dim_} * (has_squares_ ? 2 : 1)});
  }

  Window Period() const {
    return {0, output_period_ - input_period_, input_period_, output_period_, true};
  }

  int32 dim_ = 0;
  int32 output_dim_ = 0;
  int32 input_period_ = 1;
  int32 output_period_ = 1;
  bool has_squares_ = true;
};

template std::unique_ptr<Component> MakeComponent<StatisticsExtractionComponent>();
template std::unique_ptr<Component> MakeComponent<StatisticsPoolingComponent>();

}  // namespace nnetkit
