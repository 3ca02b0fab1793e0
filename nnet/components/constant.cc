// Components whose output is a learnt vector, the same at every time.

#include "nnet/components/common.h"

namespace nnetkit {
namespace {

class ConstantOutputComponent : public ComponentBase {
 public:
  int32 OutputDim() const final { return static_cast<int32>(output_.Size()); }
  uint32 Properties() const override { return is_updatable_ ? uint32{kUpdatable} : 0; }

  void Propagate(const PropagateArgs &args) const final {
    CopyScaled(1, output_.View().AsRows(args.out.rows), args.out);
  }

  void Backprop(const BackpropArgs &args) const final {
    if (!args.gradient.empty()) {
      AddChannelSums({OutputDim()}, args.out_deriv, args.gradient[0]);
      ShowSamples(args.gradient[0], args.out_deriv);
    }
    if (args.in_deriv != nullptr) cu::Run(cu::Fill{.out = *args.in_deriv});
  }

  std::vector<Preconditioning> NaturalGradients() const override {
    if (!natural_gradient_ || !is_updatable_) return {};
    return {{.columns = {40}, .update_period = 1}};
  }

 protected:
  void ListOutput(Fields &fields) {
    fields.Parameter("output", "<Output>", &output_);
    fields.Optional("is-updatable", "<IsUpdatable>", &is_updatable_);
    fields.Optional("use-natural-gradient", "<UseNaturalGradient>", &natural_gradient_);
  }

  void Initialize(ConfigLine &line, RandomEngine &random) final {
    output_ = Gaussian{0, 0}
                  .WithOptions(line, "output")
                  .DrawVector(RequireDim(line, "output-dim"), random);
  }

  void Finish() final { CheckBounds("output-dim", OutputDim(), kPositive); }

 private:
  CuVector output_;
  bool is_updatable_ = true;
  bool natural_gradient_ = true;
};

}  // namespace

/// Has no input. Config:  output-dim=512 [output-mean=0] [output-stddev=0] [is-updatable=true]
class ConstantComponent final : public ComponentImpl<ConstantComponent, ConstantOutputComponent> {
 public:
  static constexpr std::string_view kType = "ConstantComponent";

  int32 InputDim() const override { return OutputDim(); }
  uint32 Properties() const override {
    return ConstantOutputComponent::Properties() | kNeedsNoInput;
  }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    ListOutput(fields);
  }
};

/// Exists where its input does. Config:  input-dim=40, and the options of ConstantComponent.
class ConstantFunctionComponent final
    : public ComponentImpl<ConstantFunctionComponent, ConstantOutputComponent> {
 public:
  static constexpr std::string_view kType = "ConstantFunctionComponent";

  int32 InputDim() const override { return input_dim_; }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Required("input-dim", "<InputDim>", &input_dim_, kPositive);
    ListOutput(fields);
  }

  int32 input_dim_ = 0;
};

template std::unique_ptr<Component> MakeComponent<ConstantComponent>();
template std::unique_ptr<Component> MakeComponent<ConstantFunctionComponent>();

}  // namespace nnetkit
