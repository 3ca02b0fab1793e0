// Components with a scale, an offset or both for each column:  y = x * scale + offset.

#include "nnet/components/affine.h"

namespace nnetkit {
namespace {

/// The scales and offsets may be those of one block, and repeat along the row.
class PerElementComponent : public ComponentBase {
 public:
  int32 InputDim() const final { return dim_; }
  int32 OutputDim() const final { return dim_; }
  uint32 Properties() const override {
    return kUpdatable | kInPlace | (scales_.Size() > 0 ? uint32{kBackpropNeedsInput} : 0);
  }

  void Propagate(const PropagateArgs &args) const final {
    cu::Run(cu::ChannelAffine{.layout = Layout(),
                              .in = args.in,
                              .scale = UsedScales(),
                              .offset = offsets_,
                              .out = args.out});
  }

  void Backprop(const BackpropArgs &args) const final {
    if (!args.gradient.empty() && scales_.Size() > 0) {
      AddChannelDots(Layout(), args.out_deriv, args.in_value,
                     RowOf(args.gradient.front().value.View()));
      ShowSamples(args.gradient.front(), args.out_deriv, args.in_value);
    }
    if (!args.gradient.empty() && offsets_.Size() > 0) {
      AddChannelSums(Layout(), args.out_deriv, args.gradient.back());
      ShowSamples(args.gradient.back(), args.out_deriv);
    }
    if (args.in_deriv == nullptr) return;
    if (scales_.Size() == 0) return CopyScaled(1, args.out_deriv, *args.in_deriv);
    cu::Run(cu::ChannelAffine{
        .layout = Layout(), .in = args.out_deriv, .scale = UsedScales(), .out = *args.in_deriv});
  }

  std::optional<ColumnMap> AsColumnMap() const final {
    ColumnMap map = UniformColumnMap(dim_, 1);
    if (scales_.Size() > 0) map.scale = PerColumn(Layout(), UsedScales().ToHost(), dim_);
    if (offsets_.Size() > 0) map.offset = PerColumn(Layout(), offsets_.ToHost(), dim_);
    return map;
  }

 protected:
  /// From the file that the option `key` names, or else random, with `block_dim` or dim values.
  CuVector InitialValues(ConfigLine &line, std::string_view key, Gaussian usual,
                         RandomEngine &random, std::optional<int32> block_dim = std::nullopt) {
    dim_ = line.Get<int32>("dim").value_or(kAutomatic);
    if (const std::optional<Vector> file = GetVectorFile(line, key)) {
      if (!HasBlocks()) CheckDimIfGiven(line, "dim", static_cast<int32>(file->size()));
      return CuVector(*file);
    }
    const int32 dim = RequireDim(line, "dim");
    CheckDivides("block-dim", block_dim.value_or(dim), "dim", dim);
    return usual.WithOptions(line, "param").DrawVector(block_dim.value_or(dim), random);
  }

  void Finish() override {
    if (dim_ == kAutomatic) dim_ = Layout().channels;
    CheckDivides("the number of values", Layout().channels, "dim", dim_);
    CheckBounds("dim", dim_, kPositive);
  }

  virtual bool HasBlocks() const { return false; }
  virtual CuVector UsedScales() const { return scales_; }

  int32 dim_ = kAutomatic;
  CuVector scales_;   ///< Empty for ones.
  CuVector offsets_;  ///< Empty for zeros.

 private:
  cu::ChannelLayout Layout() const {
    return {static_cast<int32>(scales_.Size() > 0 ? scales_.Size() : offsets_.Size())};
  }
};

}  // namespace

/// Is not trained. Config:  scales=FILE | dim=512
class FixedScaleComponent final : public ComponentImpl<FixedScaleComponent, PerElementComponent> {
 public:
  static constexpr std::string_view kType = "FixedScaleComponent";
  uint32 Properties() const override { return kInPlace; }

 private:
  void ListFields(Fields &fields) override { fields.Parameter("scales", "<Scales>", &scales_); }
  void Initialize(ConfigLine &line, RandomEngine &random) override {
    scales_ = InitialValues(line, "scales", {}, random);
  }
};

/// Is not trained. Config:  bias=FILE | dim=512
class FixedBiasComponent final : public ComponentImpl<FixedBiasComponent, PerElementComponent> {
 public:
  static constexpr std::string_view kType = "FixedBiasComponent";
  uint32 Properties() const override { return kInPlace; }

 private:
  void ListFields(Fields &fields) override { fields.Parameter("bias", "<Bias>", &offsets_); }
  void Initialize(ConfigLine &line, RandomEngine &random) override {
    offsets_ = InitialValues(line, "bias", {}, random);
  }
};

/// Config:  vector=FILE | dim=512 [param-mean=1] [param-stddev=0]
class PerElementScaleComponent final
    : public ComponentImpl<PerElementScaleComponent, PerElementComponent> {
 public:
  static constexpr std::string_view kType = "PerElementScaleComponent";

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Parameter("scales", "<Params>", &scales_);
    fields.Alias("", "<IsGradient>", &is_gradient_);
  }
  void Initialize(ConfigLine &line, RandomEngine &random) override {
    scales_ = InitialValues(line, "vector", {1, 0}, random);
  }
};

/// Config:  scales=FILE | dim=512 [param-mean=1] [param-stddev=0]
class NaturalGradientPerElementScaleComponent final
    : public ComponentImpl<NaturalGradientPerElementScaleComponent, PerElementComponent> {
 public:
  static constexpr std::string_view kType = "NaturalGradientPerElementScaleComponent";

  std::vector<Preconditioning> NaturalGradients() const override { return {natural_.ForRow()}; }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Parameter("scales", "<Params>", &scales_);
    fields.Optional("", "<IsGradient>", &is_gradient_);
    fields.Optional("rank", "<Rank>", &natural_.rank_in, kPositive);
    fields.Optional("update-period", "<UpdatePeriod>", &natural_.update_period, kPositive);
    fields.Optional("num-samples-history", "<NumSamplesHistory>", &natural_.history, kPositive);
    fields.Optional("alpha", "<Alpha>", &natural_.alpha, kNonNegative);
    fields.Obsolete<float>("<MaxChangePerMinibatch>");
  }
  void Initialize(ConfigLine &line, RandomEngine &random) override {
    scales_ = InitialValues(line, "scales", {1, 0}, random);
  }

  NaturalGradient natural_{.rank_in = 8, .update_period = 10};
};

/// Config:  vector=FILE | dim=512 [block-dim=dim] [param-mean=0] [param-stddev=0]
class PerElementOffsetComponent final
    : public ComponentImpl<PerElementOffsetComponent, PerElementComponent> {
 public:
  static constexpr std::string_view kType = "PerElementOffsetComponent";

  std::vector<Preconditioning> NaturalGradients() const override {
    if (!natural_gradient_) return {};
    return {{.columns = {20}}};
  }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Parameter("offsets", "<Offsets>", &offsets_);
    fields.Alias("", "<IsGradient>", &is_gradient_);
    fields.Optional("dim", "<Dim>", &dim_, kPositive);
    fields.Optional("use-natural-gradient", "<UseNaturalGradient>", &natural_gradient_);
  }
  void Initialize(ConfigLine &line, RandomEngine &random) override {
    offsets_ = InitialValues(line, "vector", {0, 0}, random, line.Get<int32>("block-dim"));
  }
  bool HasBlocks() const override { return true; }

  bool natural_gradient_ = true;
};

/// Starts as the identity. Config:  dim=512 [block-dim=dim]
class ScaleAndOffsetComponent final
    : public ComponentImpl<ScaleAndOffsetComponent, PerElementComponent> {
 public:
  static constexpr std::string_view kType = "ScaleAndOffsetComponent";

  std::vector<Preconditioning> NaturalGradients() const override {
    if (!natural_.enabled) return {};
    std::vector both(2, natural_.ForRow());
    both[1].parameter = 1;
    return both;
  }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Required("dim", "<Dim>", &dim_, kPositive);
    fields.Parameter("scales", "<Scales>", &scales_);
    fields.Parameter("offsets", "<Offsets>", &offsets_);
    fields.Optional("use-natural-gradient", "<UseNaturalGradient>", &natural_.enabled);
    fields.Optional("rank", "<Rank>", &natural_.rank_in, kPositive);
  }

  void Initialize(ConfigLine &line, RandomEngine &) override {
    const int32 block_dim = line.Get<int32>("block-dim").value_or(dim_);
    CheckDivides("block-dim", block_dim, "dim", dim_);
    CheckSize(2, block_dim);
    scales_ = FilledVector(block_dim, 1);
    offsets_ = FilledVector(block_dim, 0);
  }

  void Finish() override {
    PerElementComponent::Finish();
    CheckLength("the offsets", offsets_.Size(), scales_.Size());
  }

  /// Kaldi keeps the scales away from zero.
  CuVector UsedScales() const override {
    CuVector used(scales_.Size());
    cu::Run(
        cu::ClampSize{.least = 1e-4f, .in = scales_.View().AsRows(), .out = used.View().AsRows()});
    return used;
  }

  NaturalGradient natural_{.rank_in = 20};
};

template std::unique_ptr<Component> MakeComponent<FixedScaleComponent>();
template std::unique_ptr<Component> MakeComponent<FixedBiasComponent>();
template std::unique_ptr<Component> MakeComponent<PerElementScaleComponent>();
template std::unique_ptr<Component> MakeComponent<NaturalGradientPerElementScaleComponent>();
template std::unique_ptr<Component> MakeComponent<PerElementOffsetComponent>();
template std::unique_ptr<Component> MakeComponent<ScaleAndOffsetComponent>();

}  // namespace nnetkit
