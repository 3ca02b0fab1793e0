// Activation functions and the softmax. Config:  dim=512

#include "nnet/components/common.h"
#include "nnet/components/self-repair.h"

namespace nnetkit {
namespace {

/// Keeps the statistics and the self-repair settings that Kaldi stores.
class NonlinearComponent : public SameDimComponent {
 public:
  uint32 Properties() const override { return kInPlace | kBackpropNeedsOutput; }
  void ZeroStats() final { Scale(0); }

 protected:
  void ListFields(Fields &fields) final {
    ListDim(fields);
    fields.UnlessUsual("block-dim", "<BlockDim>", &block_dim_, dim_);
    fields.Average("<ValueAvg>", &value_average_, &count_);
    fields.Average("<DerivAvg>", &deriv_average_, &count_);
    fields.Sum("<Count>", &count_);
    fields.Average("<OderivRms>", &out_deriv_rms_, &out_deriv_count_, Field::kRms);
    fields.Sum("<OderivCount>", &out_deriv_count_);
    fields.Sum("<NumDimsSelfRepaired>", &num_repaired_);
    fields.Sum("<NumDimsProcessed>", &num_processed_);
    fields.UnlessUsual("self-repair-lower-threshold", "<SelfRepairLowerThreshold>",
                       &lower_threshold_, kNoThreshold);
    fields.UnlessUsual("self-repair-upper-threshold", "<SelfRepairUpperThreshold>",
                       &upper_threshold_, kNoThreshold);
    fields.UnlessUsual("self-repair-scale", "<SelfRepairScale>", &repair_scale_, 0);
  }

  void Finish() final { CheckDivides("block-dim", block_dim_, "dim", dim_); }

  static constexpr BaseFloat kNoThreshold = -1000;

  int32 block_dim_ = 0;
  Vector value_average_;
  Vector deriv_average_;
  Vector out_deriv_rms_;
  double count_ = 0;
  double out_deriv_count_ = 0;
  double num_repaired_ = 0;
  double num_processed_ = 0;
  BaseFloat lower_threshold_ = kNoThreshold;
  BaseFloat upper_threshold_ = kNoThreshold;
  BaseFloat repair_scale_ = 0;
};

template <cu::Activation kFunction>
class ActivationComponent : public NonlinearComponent {
 public:
  bool IsRelu() const final { return kFunction == cu::Activation::kRelu; }

  void Propagate(const PropagateArgs &args) const final {
    cu::Run(cu::Activate{kFunction, args.in, args.out});
  }

  void Backprop(const BackpropArgs &args) const final {
    if (args.in_deriv == nullptr) return;
    cu::Run(cu::DiffActivate{kFunction, args.out_value, args.out_deriv, *args.in_deriv});
    if (watch_) watch_->Observe(args.out_value, *args.in_deriv);
  }

  void BeginSelfRepair(BaseFloat boost) final {
    if (std::ssize(value_average_) != dim_ || std::ssize(deriv_average_) != dim_) {
      value_average_ = deriv_average_ = Vector(dim_);
      count_ = 0;
    }
    const auto given_or = [](BaseFloat given, BaseFloat usual) {
      return given == kNoThreshold ? usual : given;
    };
    const UnitWatch::Rule rule = {
        kFunction, boost * repair_scale_,
        given_or(lower_threshold_, kFunction == cu::Activation::kTanh ? 0.2f : 0.05f),
        IsRelu() ? given_or(upper_threshold_, 0.95f) : INFINITY, block_dim_};
    watch_ = std::make_shared<UnitWatch>(rule, deriv_average_, count_);
  }

  void EndSelfRepair(const Peers *peers) final {
    count_ = watch_->PoolInto(peers, count_, value_average_, deriv_average_);
    num_repaired_ += std::exchange(watch_, {})->NumRepaired();
    num_processed_ += dim_;
  }

 private:
  std::shared_ptr<UnitWatch> watch_;
};

template <bool kLog>
class RowSoftmaxComponent : public NonlinearComponent {
 public:
  void Propagate(const PropagateArgs &args) const final {
    cu::Run(cu::Softmax{kLog, args.in, args.out});
  }

  void Backprop(const BackpropArgs &args) const final {
    if (args.in_deriv == nullptr) return;
    cu::Run(cu::DiffSoftmax{kLog, args.out_value, args.out_deriv, *args.in_deriv});
  }
};

}  // namespace

class RectifiedLinearComponent final
    : public ComponentImpl<RectifiedLinearComponent, ActivationComponent<cu::Activation::kRelu>> {
 public:
  static constexpr std::string_view kType = "RectifiedLinearComponent";
};

class SigmoidComponent final
    : public ComponentImpl<SigmoidComponent, ActivationComponent<cu::Activation::kSigmoid>> {
 public:
  static constexpr std::string_view kType = "SigmoidComponent";
};

class TanhComponent final
    : public ComponentImpl<TanhComponent, ActivationComponent<cu::Activation::kTanh>> {
 public:
  static constexpr std::string_view kType = "TanhComponent";
};

class SoftmaxComponent final : public ComponentImpl<SoftmaxComponent, RowSoftmaxComponent<false>> {
 public:
  static constexpr std::string_view kType = "SoftmaxComponent";
};

class LogSoftmaxComponent final
    : public ComponentImpl<LogSoftmaxComponent, RowSoftmaxComponent<true>> {
 public:
  static constexpr std::string_view kType = "LogSoftmaxComponent";

  uint32 Properties() const override {
    return ComponentImpl::Properties() | kGivesLogProbabilities;
  }
};

template std::unique_ptr<Component> MakeComponent<RectifiedLinearComponent>();
template std::unique_ptr<Component> MakeComponent<SigmoidComponent>();
template std::unique_ptr<Component> MakeComponent<TanhComponent>();
template std::unique_ptr<Component> MakeComponent<SoftmaxComponent>();
template std::unique_ptr<Component> MakeComponent<LogSoftmaxComponent>();

}  // namespace nnetkit
