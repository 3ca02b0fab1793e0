// LengthsPadComponent: gives every sequence the same length.

#include <algorithm>
#include <cmath>

#include "nnet/components/common.h"
#include "nnet/components/row-mix.h"

namespace nnetkit {

/// Pads each sequence to target-length frames, in the modes of numpy.pad.
/// Config:  dim=40 target-length=100 [padding-value=0] [side=right|left|both]
/// [overflow=error|truncate]
///          [mode=constant|edge|reflect|symmetric|wrap|mean|linear-ramp]
class LengthsPadComponent final : public ComponentImpl<LengthsPadComponent, SameDimComponent> {
 public:
  static constexpr std::string_view kType = "LengthsPadComponent";

  uint32 Properties() const override { return 0; }
  std::optional<int32> StageLength() const override { return target_; }

  void Propagate(const PropagateArgs &args) const override {
    Sources sources = FindSources(args.rows.ranges);
    sources.frames.Apply(args.in, args.out);
    if (padding_ != 0)
      sources.padding.AddTo(FilledVector(dim_, padding_).View().AsRows(), args.out);
    if (!sources.means.Empty()) {
      CuMatrix means(static_cast<int32>(args.rows.ranges.size()), dim_, Init::kUndefined);
      cu::Run(cu::Reduce{cu::ReduceOp::kMean, WholeRow(), args.rows.device_ranges, args.in, means});
      sources.means.AddTo(means, args.out);
    }
    Remember(args, std::move(sources));
  }

  void Backprop(const BackpropArgs &args) const override {
    if (args.in_deriv == nullptr) return;
    const auto &sources = Recall<Sources>(args.memo);
    sources.frames.ApplyTransposed(args.out_deriv, *args.in_deriv);
    if (sources.means.Empty()) return;
    CuMatrix means_deriv(static_cast<int32>(args.rows.ranges.size()), dim_, Init::kUndefined);
    sources.means.ApplyTransposed(args.out_deriv, means_deriv);
    RowMix shares;
    for (int32 sequence = 0; sequence < means_deriv.NumRows(); ++sequence) {
      const IndexRange range = args.rows.ranges[sequence];
      for (int32 r = range.begin; r < range.end; ++r) {
        shares.Add(r, sequence, 1 / static_cast<BaseFloat>(range.Size()));
      }
    }
    shares.AddTo(means_deriv, *args.in_deriv);
  }

 private:
  enum class Mode { kConstant, kEdge, kReflect, kSymmetric, kWrap, kMean, kLinearRamp };
  enum class Side { kRight, kLeft, kBoth };
  enum class Overflow { kError, kTruncate };
  static constexpr std::string_view kModes[] = {"constant", "edge", "reflect",    "symmetric",
                                                "wrap",     "mean", "linear-ramp"};
  static constexpr std::string_view kSides[] = {"right", "left", "both"};
  static constexpr std::string_view kOverflows[] = {"error", "truncate"};

  /// An output row is a weighted sum of an input frame, its sequence's mean and the padding value.
  struct Sources {
    RowMix frames;
    RowMix means;
    RowMix padding;
  };

  void ListFields(Fields &fields) override {
    ListDim(fields);
    fields.Required("target-length", "<TargetLength>", &target_, kTimePeriod);
    fields.Optional("padding-value", "<PaddingValue>", &padding_,
                    {-HUGE_VAL, HUGE_VAL, "a number"});
    fields.Choice("mode", "<Mode>", &mode_, kModes);
    fields.Choice("side", "<Side>", &side_, kSides);
    fields.Choice("overflow", "<Overflow>", &overflow_, kOverflows);
  }

  cu::ReduceShape WholeRow() const { return cu::ReduceShape::Of({&dim_, 1}, {}); }

  Sources FindSources(std::span<const IndexRange> ranges) const {
    Sources sources;
    sources.frames.Reserve(std::ssize(ranges) * target_);
    for (int32 sequence = 0; sequence < std::ssize(ranges); ++sequence) {
      const int32 length = ranges[sequence].Size();
      if (length > target_ && overflow_ == Overflow::kError) {
        throw SequenceError(
            sequence, fmt::format("{} frames are too long for target-length={}", length, target_));
      }
      AddSequence(sequence, ranges[sequence].begin, std::min(length, target_), sources);
    }
    return sources;
  }

  void AddSequence(int32 sequence, int32 first, int32 length, Sources &sources) const {
    const int32 spare = target_ - length;
    const int32 before = side_ == Side::kLeft ? spare : (side_ == Side::kBoth ? spare / 2 : 0);
    for (int32 t = -before; t < target_ - before; ++t) {
      const int32 row = sequence * target_ + before + t;
      if (t >= 0 && t < length) {
        sources.frames.Add(row, first + t);
      } else if (length == 0 || mode_ == Mode::kConstant) {
        sources.padding.Add(row, 0);
      } else if (mode_ == Mode::kMean) {
        sources.means.Add(row, sequence);
      } else if (mode_ == Mode::kLinearRamp) {
        const int32 edge = FrameAt(t, length);
        const auto share = static_cast<BaseFloat>(std::abs(t - edge)) /
                           static_cast<BaseFloat>(t < 0 ? before : spare - before);
        if (share < 1) sources.frames.Add(row, first + edge, 1 - share);
        sources.padding.Add(row, 0, share);
      } else {
        sources.frames.Add(row, first + FrameAt(t, length));
      }
    }
  }

  /// The frame that stands in for time t, which lies outside the sequence.
  int32 FrameAt(int32 t, int32 length) const {
    const auto phase = [t](int32 period) { return t - period * FloorDivide(t, period); };
    switch (mode_) {
      case Mode::kWrap:
        return phase(length);
      case Mode::kSymmetric:
        return std::min(phase(2 * length), 2 * length - 1 - phase(2 * length));
      case Mode::kReflect: {
        const int32 period = std::max(2 * length - 2, 1);
        return std::min(phase(period), period - phase(period));
      }
      default:
        return std::clamp(t, 0, length - 1);
    }
  }

  int32 target_ = 0;
  BaseFloat padding_ = 0;
  Mode mode_ = Mode::kConstant;
  Side side_ = Side::kRight;
  Overflow overflow_ = Overflow::kError;
};

template std::unique_ptr<Component> MakeComponent<LengthsPadComponent>();

}  // namespace nnetkit
