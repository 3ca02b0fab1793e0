// Components that are one matrix product:  y = W x + b.

#include "nnet/components/affine.h"

#include <algorithm>

namespace nnetkit {

void ApplyLinearMap(const LinearMap &map, CuConstView in, CuView out) {
  const MappedRows taps[] = {{.matrix = in}};
  cu::Run(cu::Product{
      .taps = taps, .weights = map.weights, .epilogue = {.bias = map.bias}, .out = out});
}

void AddWeightsGradient(CuConstView in, CuConstView out_deriv, Gradient &gradient) {
  cu::Run(
      cu::MatMul{.a = out_deriv, .transpose_a = true, .b = in, .beta = 1, .out = gradient.value});
  if (gradient.observer != nullptr) gradient.observer->Observe(in, out_deriv);
}

Preconditioning NaturalGradient::ForWeights(bool with_bias, bool has_one_alpha) const {
  Preconditioning options = ForRow();
  options.rows = {rank_out, has_one_alpha ? alpha : alpha_out};
  options.with_bias = with_bias;
  return options;
}

void NaturalGradient::ChooseRanks(int32 input_dim, int32 output_dim, int32 max_rank_in) {
  if (rank_in < 0) rank_in = std::min(max_rank_in, input_dim - input_dim / 2);
  if (rank_out < 0) rank_out = std::min(80, output_dim - output_dim / 2);
}

void NaturalGradient::ListRanks(Fields &fields) {
  fields.Optional("rank-in", "<RankInOut>", &rank_in);
  fields.Optional("rank-out", kSameToken, &rank_out);
}

void NaturalGradient::ListAlphas(Fields &fields) {
  if (fields.Alias("", "<Alpha>", &alpha)) alpha_out = alpha;
  fields.Optional("alpha-in", "<AlphaInOut>", &alpha, kNonNegative);
  fields.Optional("alpha-out", kSameToken, &alpha_out, kNonNegative);
}

void WeightedComponent::Widen() {
  if (stored_) weights_ = std::exchange(stored_, std::nullopt)->Widened();
}

void WeightedComponent::DropWeights() {
  weights_ = CuMatrix::ShapeOnly(weights_.NumRows(), weights_.NumCols());
  stored_.reset();
}

void WeightedComponent::ListWeights(Fields &fields, std::string_view name, std::string_view token) {
  if (fields.Writer() != nullptr && stored_) return stored_->Write(*fields.Writer());
  if (fields.Reader() != nullptr && (stored_ = StoredWeights::ReadIfNext(*fields.Reader()))) {
    weights_ = CuMatrix::ShapeOnly(stored_->NumRows(), stored_->NumCols());
    if (!keeps_stored_) Widen();
    return;
  }
  fields.Parameter(name, token, &weights_);
}

void WeightedComponent::ListWeightsAndBias(Fields &fields, std::string_view weights_token) {
  ListWeights(fields, "linear-params", weights_token);
  fields.Parameter("bias", "<BiasParams>", &bias_);
}

bool WeightedComponent::LoadWeights(ConfigLine &line, bool has_bias) {
  const std::optional<Matrix> file = GetMatrixFile(line, "matrix");
  if (!file) return false;
  const int32 cols = file->NumCols() - (has_bias ? 1 : 0);
  if (cols < 1)
    Fail("matrix is {} x {}, which leaves no weights", file->NumRows(), file->NumCols());
  weights_ = CuMatrix(file->View().ColRange(0, cols));
  if (has_bias) {
    bias_ = CuVector(file->NumRows());
    Upload(file->View().ColRange(cols, 1), bias_.View().AsRows().Reshaped(1));
  }
  return true;
}

void WeightedComponent::DrawWeights(int32 rows, int32 cols, std::optional<Gaussian> bias,
                                    ConfigLine &line, RandomEngine &random) {
  weights_ = ForFanIn(cols).WithOptions(line, "param").DrawMatrix(rows, cols, random);
  if (bias) bias_ = bias->WithOptions(line, "bias").DrawVector(rows, random);
}

void WeightedComponent::CheckWeights(bool needs_bias) const {
  if (weights_.View().Empty()) Fail("the matrix of weights is empty");
  if (needs_bias || bias_.Size() > 0) CheckLength("the bias", bias_.Size(), weights_.NumRows());
}

namespace {

class DenseComponent : public WeightedComponent {
 public:
  int32 InputDim() const override { return weights_.NumCols(); }
  int32 OutputDim() const final { return weights_.NumRows(); }
  std::optional<LinearMap> AsLinearMap() const final { return LinearMap{weights_, bias_}; }

  void Propagate(const PropagateArgs &args) const final {
    ApplyLinearMap({weights_, bias_}, args.in, args.out);
  }

  void Backprop(const BackpropArgs &args) const final {
    if (args.in_deriv != nullptr) {
      cu::Run(cu::MatMul{.a = args.out_deriv, .b = weights_, .out = *args.in_deriv});
    }
    if (args.gradient.empty()) return;
    AddWeightsGradient(args.in_value, args.out_deriv, args.gradient[0]);
    if (bias_.Size() > 0) AddChannelSums({OutputDim()}, args.out_deriv, args.gradient[1]);
  }

 protected:
  void Initialize(ConfigLine &line, RandomEngine &random) override {
    if (LoadWeights(line, HasBias())) {
      CheckDimIfGiven(line, "input-dim", InputDim());
      CheckDimIfGiven(line, "output-dim", OutputDim());
      return;
    }
    const int32 input_dim = RequireDim(line, "input-dim");
    Draw(RequireDim(line, "output-dim"), input_dim, line, random);
  }

  void Finish() override { CheckWeights(HasBias()); }
  virtual bool HasBias() const { return true; }

  virtual void Draw(int32 rows, int32 cols, ConfigLine &line, RandomEngine &random) {
    DrawWeights(rows, cols, HasBias() ? std::optional(Gaussian{}) : std::nullopt, line, random);
  }

  void ListConstraint(Fields &fields) {
    fields.UnlessUsual("orthonormal-constraint", "<OrthonormalConstraint>",
                       &update_.orthonormal_constraint, 0);
  }
};

}  // namespace

/// Config:  (input-dim=40 output-dim=512 | matrix=FILE)
class AffineComponent final : public ComponentImpl<AffineComponent, DenseComponent> {
 public:
  static constexpr std::string_view kType = "AffineComponent";

  uint32 Properties() const override { return DenseComponent::Properties() | kIsPlainAffine; }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    ListWeightsAndBias(fields);
    fields.Alias("", "<IsGradient>", &is_gradient_);
    ListConstraint(fields);
  }
};

class NaturalGradientAffineComponent final
    : public ComponentImpl<NaturalGradientAffineComponent, DenseComponent> {
 public:
  static constexpr std::string_view kType = "NaturalGradientAffineComponent";

  std::vector<Preconditioning> NaturalGradients() const override {
    return {natural_.ForWeights(true, true)};
  }

  uint32 Properties() const override { return DenseComponent::Properties() | kIsPlainAffine; }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    ListWeightsAndBias(fields);
    fields.Optional("rank-in", "<RankIn>", &natural_.rank_in);
    fields.Optional("rank-out", "<RankOut>", &natural_.rank_out);
    ListConstraint(fields);
    fields.Optional("update-period", "<UpdatePeriod>", &natural_.update_period, kPositive);
    fields.Optional("num-samples-history", "<NumSamplesHistory>", &natural_.history, kPositive);
    fields.Optional("alpha", "<Alpha>", &natural_.alpha, kNonNegative);
    fields.Obsolete<float>("<MaxChangePerSample>");
    fields.Alias("", "<IsGradient>", &is_gradient_);
    fields.Obsolete<double>("<UpdateCount>");
    fields.Obsolete<double>("<ActiveScalingCount>");
    fields.Obsolete<double>("<MaxChangeScaleStats>");
  }

  void Finish() override {
    DenseComponent::Finish();
    natural_.ChooseRanks(InputDim(), OutputDim());
  }

  NaturalGradient natural_;
};

/// Has no bias.
class LinearComponent final : public ComponentImpl<LinearComponent, DenseComponent> {
 public:
  static constexpr std::string_view kType = "LinearComponent";

  /// Kaldi stores use-natural-gradient here, but applies it regardless.
  std::vector<Preconditioning> NaturalGradients() const override {
    return {natural_.ForWeights(false, true)};
  }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    ListWeights(fields, "params", "<Params>");
    ListConstraint(fields);
    fields.Optional("use-natural-gradient", "<UseNaturalGradient>", &natural_.enabled);
    natural_.ListRanks(fields);
    fields.Optional("alpha", "<Alpha>", &natural_.alpha, kNonNegative);
    fields.Optional("num-samples-history", "<NumSamplesHistory>", &natural_.history, kPositive);
    fields.Optional("update-period", "<UpdatePeriod>", &natural_.update_period, kPositive);
  }

  bool HasBias() const override { return false; }

  void Finish() override {
    DenseComponent::Finish();
    natural_.ChooseRanks(InputDim(), OutputDim());
  }

  NaturalGradient natural_;
};

/// Is not trained.
class FixedAffineComponent final : public ComponentImpl<FixedAffineComponent, DenseComponent> {
 public:
  static constexpr std::string_view kType = "FixedAffineComponent";

  FixedAffineComponent() = default;
  explicit FixedAffineComponent(const LinearMap &map) {
    weights_ = CuMatrix(map.weights);
    bias_ = FilledVector(map.weights.rows, 0);
    if (!map.bias.Empty()) CopyScaled(1, map.bias.AsRows(), bias_.View().AsRows());
  }

  uint32 Properties() const override { return 0; }

 private:
  void ListFields(Fields &fields) override { ListWeightsAndBias(fields); }

  void Draw(int32 rows, int32 cols, ConfigLine &, RandomEngine &random) override {
    weights_ = Gaussian{}.DrawMatrix(rows, cols, random);
    bias_ = Gaussian{}.DrawVector(rows, random);
  }
};

/// An affine map of the frames at t + time-offsets, side by side.
/// Config:  input-dim=1536 output-dim=160 time-offsets=-3,0 [use-bias=true]
class TdnnComponent final : public ComponentImpl<TdnnComponent, DenseComponent> {
 public:
  static constexpr std::string_view kType = "TdnnComponent";

  std::vector<Preconditioning> NaturalGradients() const override {
    if (!natural_.enabled) return {};
    return {natural_.ForWeights(bias_.Size() > 0, false)};
  }

  int32 InputDim() const override { return weights_.NumCols() / NumOffsets(); }

  std::vector<Tap> Taps() const override {
    std::vector<Tap> taps;
    taps.reserve(time_offsets_.size());
    for (const int32 offset : time_offsets_) taps.push_back({offset});
    return taps;
  }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Required("time-offsets", "<TimeOffsets>", &time_offsets_, kTimeOffset);
    ListWeightsAndBias(fields);
    fields.Optional("orthonormal-constraint", "<OrthonormalConstraint>",
                    &update_.orthonormal_constraint);
    fields.Optional("use-natural-gradient", "<UseNaturalGradient>", &natural_.enabled);
    fields.Optional("num-samples-history", "<NumSamplesHistory>", &natural_.history, kPositive);
    natural_.ListAlphas(fields);
    natural_.ListRanks(fields);
  }

  void Initialize(ConfigLine &line, RandomEngine &random) override {
    const int32 cols = CheckedDim("input-dim times the number of time-offsets",
                                  {RequireDim(line, "input-dim"), NumOffsets()});
    Draw(RequireDim(line, "output-dim"), cols, line, random);
    if (!line.Get<bool>("use-bias").value_or(true)) bias_ = {};
  }

  void Finish() override {
    CheckWeights(false);
    CheckDivides("the number of time-offsets", NumOffsets(), "the weights' width",
                 weights_.NumCols());
    std::vector<int32> sorted = time_offsets_;
    std::sort(sorted.begin(), sorted.end());
    if (const auto twice = std::adjacent_find(sorted.begin(), sorted.end());
        twice != sorted.end()) {
      Fail("time-offsets has {} twice", *twice);
    }
    natural_.ChooseRanks(weights_.NumCols(), OutputDim());
  }

  int32 NumOffsets() const { return static_cast<int32>(time_offsets_.size()); }

  std::vector<int32> time_offsets_;
  NaturalGradient natural_;
};

std::unique_ptr<Component> NewFixedAffine(const LinearMap &map) {
  return std::make_unique<FixedAffineComponent>(map);
}

template std::unique_ptr<Component> MakeComponent<AffineComponent>();
template std::unique_ptr<Component> MakeComponent<NaturalGradientAffineComponent>();
template std::unique_ptr<Component> MakeComponent<LinearComponent>();
template std::unique_ptr<Component> MakeComponent<FixedAffineComponent>();
template std::unique_ptr<Component> MakeComponent<TdnnComponent>();

}  // namespace nnetkit
