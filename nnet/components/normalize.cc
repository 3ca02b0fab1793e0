// NormalizeComponent: gives each frame a fixed root mean square.

#include "nnet/components/common.h"

namespace nnetkit {

/// Scales each block of a row to a root mean square of target-rms.
/// Config:  dim=512 [block-dim=dim] [target-rms=1] [add-log-stddev=false]
class NormalizeComponent final : public ComponentImpl<NormalizeComponent> {
 public:
  static constexpr std::string_view kType = "NormalizeComponent";

  int32 InputDim() const override { return input_dim_; }
  int32 OutputDim() const override { return output_dim_; }
  uint32 Properties() const override {
    return kBackpropNeedsInput | (options_.add_log_stddev ? 0 : kInPlace);
  }

  void Propagate(const PropagateArgs &args) const override {
    cu::Run(cu::Normalize{options_, args.in, args.out});
  }

  void Backprop(const BackpropArgs &args) const override {
    if (args.in_deriv == nullptr) return;
    cu::Run(cu::DiffNormalize{options_, args.in_value, args.out_deriv, *args.in_deriv});
  }

  /// In Kaldi's order, which is not that of the file.
  std::string Info() const override {
    return fmt::format("{}{}, target-rms={:g}, add-log-stddev={}, block-dim={}", kType, InfoDims(),
                       options_.target_rms, options_.add_log_stddev, options_.block_dim);
  }

 private:
  void ListFields(Fields &fields) override {
    const bool has_dim = fields.Alias("dim", "<Dim>", &input_dim_, kPositive);
    if (fields.Optional("input-dim", "<InputDim>", &input_dim_, kPositive) && has_dim) {
      Fail("dim and input-dim are the same option; give one");
    }
    fields.UnlessUsual("block-dim", "<BlockDim>", &options_.block_dim, input_dim_);
    fields.Optional("target-rms", "<TargetRms>", &options_.target_rms, kPositive);
    fields.Optional("add-log-stddev", "<AddLogStddev>", &options_.add_log_stddev);
    fields.Obsolete<Vector>("<ValueAvg>");
    fields.Obsolete<Vector>("<DerivAvg>");
    fields.Obsolete<double>("<Count>");
  }

  void Finish() override {
    if (input_dim_ == 0) Fail("option dim is missing");
    CheckDivides("block-dim", options_.block_dim, "dim", input_dim_);
    const int64 block_out = int64{options_.block_dim} + (options_.add_log_stddev ? 1 : 0);
    output_dim_ = CheckedDim("output-dim", {input_dim_ / options_.block_dim, block_out});
  }

  int32 input_dim_ = 0;
  int32 output_dim_ = 0;
  cu::NormalizeOptions options_;
};

template std::unique_ptr<Component> MakeComponent<NormalizeComponent>();

}  // namespace nnetkit
