// Components that pass values on, and exist for what they do to derivatives in training. Outside
// training their derivatives are exact.

#include <cmath>

#include "nnet/components/common.h"

namespace nnetkit {
namespace {

/// Scales each row down to a norm of `max_norm`, or zeroes it if it is over its threshold.
void ClipRows(BaseFloat max_norm, ConstVectorView zeroing_thresholds, CuView deriv) {
  CuMatrix factors(deriv.rows, 1, Init::kUndefined);
  cu::Run(cu::RowDots{.a = deriv, .b = deriv, .out = factors});
  cu::Run(cu::ClipFactors{max_norm, CuVector(zeroing_thresholds), factors});
  cu::Run(cu::Multiply{.a = deriv, .b = factors, .out = deriv});
}

/// A threshold of 0 turns clipping or zeroing off.
BaseFloat OrInfinity(BaseFloat threshold) { return threshold > 0 ? threshold : INFINITY; }

std::string ClippedProportion(double clipped, double processed) {
  return fmt::format(", clipped-proportion={:.4g}", processed > 0 ? clipped / processed : 0);
}

class PassThroughComponent : public SameDimComponent {
 public:
  uint32 Properties() const final { return kInPlace; }
  std::optional<ColumnMap> AsColumnMap() const final { return UniformColumnMap(dim_, scale_); }
  void Propagate(const PropagateArgs &args) const final { CopyScaled(scale_, args.in, args.out); }

  void Backprop(const BackpropArgs &args) const final {
    if (args.in_deriv == nullptr) return;
    CopyScaled(scale_, args.out_deriv, *args.in_deriv);
    if (args.training) Restrain(args.rows, *args.in_deriv);
  }

 protected:
  virtual void Restrain(const Rows &rows, CuView deriv) const = 0;

  BaseFloat scale_ = 1;
};

}  // namespace

/// Config:  dim=512 [backprop-scale=1]
class NoOpComponent final : public ComponentImpl<NoOpComponent, PassThroughComponent> {
 public:
  static constexpr std::string_view kType = "NoOpComponent";

 private:
  void ListFields(Fields &fields) override {
    ListDim(fields);
    fields.Optional("backprop-scale", "<BackpropScale>", &backprop_scale_);
    // Old Kaldi files give a NoOp the statistics of a nonlinearity.
    for (const char *token : {"<ValueAvg>", "<DerivAvg>"}) fields.Obsolete<Vector>(token);
    fields.Obsolete<double>("<Count>");
    fields.Obsolete<Vector>("<OderivRms>");
    for (const char *token : {"<OderivCount>", "<NumDimsSelfRepaired>", "<NumDimsProcessed>"}) {
      fields.Obsolete<double>(token);
    }
  }

  void Restrain(const Rows &, CuView deriv) const override {
    CopyScaled(backprop_scale_, deriv, deriv);
  }

  BaseFloat backprop_scale_ = 1;
};

/// Limits each derivative, or each row's norm. A threshold of 0 lets none through.
/// Config:  dim=512 [clipping-threshold=15] [norm-based-clipping=false]
class ClipGradientComponent final
    : public ComponentImpl<ClipGradientComponent, PassThroughComponent> {
 public:
  static constexpr std::string_view kType = "ClipGradientComponent";

  std::string Info() const override {
    return ComponentImpl::Info() + ClippedProportion(num_clipped_, num_processed_);
  }

 private:
  void ListFields(Fields &fields) override {
    ListDim(fields);
    fields.Optional("clipping-threshold", "<ClippingThreshold>", &threshold_, kNonNegative);
    fields.Optional("norm-based-clipping", "<NormBasedClipping>", &norm_based_);
    if (!fields.Optional("self-repair-clipped-proportion-threshold",
                         "<SelfRepairClippedProportionThreshold>", &repair_threshold_,
                         kNonNegative) &&
        fields.Reader() != nullptr) {
      // In a file without the self-repair fields, self-repair is off.
      repair_threshold_ = 1;
      repair_scale_ = 0;
    }
    fields.Optional("self-repair-target", "<SelfRepairTarget>", &repair_target_, kNonNegative);
    fields.Optional("self-repair-scale", "<SelfRepairScale>", &repair_scale_, kNonNegative);
    fields.Sum("<NumElementsClipped>", &num_clipped_);
    fields.Sum("<NumElementsProcessed>", &num_processed_);
    fields.Optional("", "<NumSelfRepaired>", &num_repaired_);
    fields.Optional("", "<NumBackpropped>", &num_backpropped_);
  }

  void Restrain(const Rows &, CuView deriv) const override {
    if (norm_based_ && threshold_ > 0) return ClipRows(threshold_, {}, deriv);
    cu::Run(cu::ClampSize{.most = threshold_, .in = deriv, .out = deriv});
  }

  BaseFloat threshold_ = 15;
  bool norm_based_ = false;
  BaseFloat repair_threshold_ = 0.01f;
  BaseFloat repair_target_ = 0;
  BaseFloat repair_scale_ = 1;
  int32 num_clipped_ = 0;
  int32 num_processed_ = 0;
  int32 num_repaired_ = 0;
  int32 num_backpropped_ = 0;
};

/// y = scale * x. Clips the norm of each frame's derivative, and once in every zeroing-interval
/// frames cuts a recurrence whose derivative has grown past zeroing-threshold.
/// Config:  dim=512 [scale=1] [clipping-threshold=30] [zeroing-threshold=15] [zeroing-interval=20]
///          [recurrence-interval=1]
class BackpropTruncationComponent final
    : public ComponentImpl<BackpropTruncationComponent, PassThroughComponent> {
 public:
  static constexpr std::string_view kType = "BackpropTruncationComponent";

  std::string Info() const override {
    return ComponentImpl::Info() + ClippedProportion(num_clipped_, num_processed_);
  }

 private:
  void ListFields(Fields &fields) override {
    ListDim(fields);
    fields.Optional("scale", "<Scale>", &scale_, kPositive);
    fields.Optional("clipping-threshold", "<ClippingThreshold>", &clipping_threshold_,
                    kNonNegative);
    fields.Optional("zeroing-threshold", "<ZeroingThreshold>", &zeroing_threshold_, kNonNegative);
    fields.Optional("zeroing-interval", "<ZeroingInterval>", &zeroing_interval_, kPositive);
    fields.Optional("recurrence-interval", "<RecurrenceInterval>", &recurrence_interval_,
                    kPositive);
    fields.Sum("<NumElementsClipped>", &num_clipped_);
    fields.Sum("<NumElementsZeroed>", &num_zeroed_);
    fields.Sum("<NumElementsProcessed>", &num_processed_);
    fields.Sum("<NumZeroingBoundaries>", &num_boundaries_);
  }

  void Restrain(const Rows &rows, CuView deriv) const override {
    Vector thresholds;
    thresholds.reserve(rows.frames.size());
    for (const auto [sequence, t] : rows.frames) {
      // Each sequence has its boundaries at a random phase, so that none is learnt.
      const int64 shift = static_cast<int64>(rows.seeds[sequence] % zeroing_interval_);
      const int64 phase = (t % zeroing_interval_ + shift + zeroing_interval_) % zeroing_interval_;
      thresholds.push_back(phase < recurrence_interval_ ? OrInfinity(zeroing_threshold_)
                                                        : INFINITY);
    }
    ClipRows(OrInfinity(clipping_threshold_), thresholds, deriv);
  }

  BaseFloat clipping_threshold_ = 30;
  BaseFloat zeroing_threshold_ = 15;
  int32 zeroing_interval_ = 20;
  int32 recurrence_interval_ = 1;
  double num_clipped_ = 0;
  double num_zeroed_ = 0;
  double num_processed_ = 0;
  double num_boundaries_ = 0;
};

template std::unique_ptr<Component> MakeComponent<NoOpComponent>();
template std::unique_ptr<Component> MakeComponent<ClipGradientComponent>();
template std::unique_ptr<Component> MakeComponent<BackpropTruncationComponent>();

}  // namespace nnetkit
