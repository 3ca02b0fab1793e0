// The parts of a GRU that follow its affine maps and sigmoids. The output is (h, c):
//
//   h = tanh(h_in + recurrent term),  c = (1 - z) * h + z * c_prev.

#include "nnet/components/affine.h"
#include "nnet/components/self-repair.h"

namespace nnetkit {
namespace {

class GruComponent : public WeightedComponent {
 public:
  int32 OutputDim() const final { return 2 * cells_; }
  uint32 Properties() const final {
    return kUpdatable | kBackpropNeedsInput | kBackpropNeedsOutput;
  }

  void Propagate(const PropagateArgs &args) const final {
    const CuView h = Cells(args.out, 0), c = Cells(args.out, cells_);
    SetRecurrentTerm(args.in, h);
    cu::Run(cu::Axpby{.in = HiddenInput(args.in), .beta = 1, .out = h});
    cu::Run(cu::Activate{cu::Activation::kTanh, h, h});
    Subtract(PreviousCell(args.in), h, c);
    cu::Run(cu::Multiply{.a = c, .b = Cells(args.in, 0), .out = c});
    cu::Run(cu::Axpby{.in = h, .beta = 1, .out = c});
  }

  void Backprop(const BackpropArgs &args) const final {
    CuMatrix spare(args.in_deriv == nullptr ? args.in_value.rows : 0, InputDim(), Init::kUndefined);
    const CuView in_deriv = args.in_deriv == nullptr ? spare.View() : *args.in_deriv;
    const CuConstView h = Cells(args.out_value, 0), c_deriv = Cells(args.out_deriv, cells_);
    const CuView z_deriv = Cells(in_deriv, 0), h_deriv = HiddenInput(in_deriv);

    Subtract(PreviousCell(args.in_value), h, z_deriv);
    cu::Run(cu::Multiply{.a = z_deriv, .b = c_deriv, .out = z_deriv});
    cu::Run(
        cu::Multiply{.a = c_deriv, .b = Cells(args.in_value, 0), .out = PreviousCell(in_deriv)});
    Subtract(c_deriv, PreviousCell(in_deriv), h_deriv);
    cu::Run(cu::Axpby{.in = Cells(args.out_deriv, 0), .beta = 1, .out = h_deriv});
    cu::Run(cu::DiffActivate{cu::Activation::kTanh, h, h_deriv, h_deriv});
    if (watch_) watch_->Observe(h, h_deriv);
    BackpropRecurrentTerm(args, h_deriv, in_deriv);
  }

  void BeginSelfRepair(BaseFloat boost) final {
    const UnitWatch::Rule rule = {cu::Activation::kTanh, boost * repair_scale_, repair_threshold_};
    watch_ = std::make_shared<UnitWatch>(rule, deriv_average_, count_);
  }

  void EndSelfRepair(const Peers *peers) final {
    count_ = std::exchange(watch_, {})->PoolInto(peers, count_, value_average_, deriv_average_);
  }

  void ZeroStats() final { count_ = repair_total_ = 0; }

 protected:
  /// The input starts with z, a reset gate r of this width, h_in and c_prev.
  virtual int32 ResetDim() const = 0;
  virtual void SetRecurrentTerm(CuConstView in, CuView term) const = 0;
  /// Completes in_deriv, which has the derivatives of z, h_in and c_prev so far.
  virtual void BackpropRecurrentTerm(const BackpropArgs &args, CuConstView term_deriv,
                                     CuView in_deriv) const = 0;

  /// Statistics and settings of Kaldi's training.
  void ListTrainingFields(Fields &fields) {
    fields.Average("<ValueAvg>", &value_average_, &count_);
    fields.Average("<DerivAvg>", &deriv_average_, &count_);
    fields.Sum("<SelfRepairTotal>", &repair_total_);
    fields.Sum("<Count>", &count_);
    fields.Optional("self-repair-threshold", "<SelfRepairThreshold>", &repair_threshold_,
                    kNonNegative);
    fields.Optional("self-repair-scale", "<SelfRepairScale>", &repair_scale_, kNonNegative);
    fields.Optional("alpha", "<Alpha>", &natural_.alpha, kNonNegative);
  }

  void InitializeAverages() {
    CheckedDim("input-dim", {5, cells_});
    value_average_ = deriv_average_ = Vector(cells_);
  }

  void Finish() override {
    CheckedDim("input-dim", {5, cells_});
    CheckLength("<ValueAvg>", std::ssize(value_average_), cells_);
    CheckLength("<DerivAvg>", std::ssize(deriv_average_), cells_);
  }

  template <class AnyView>
  AnyView PreviousCell(AnyView in) const {
    return Cells(in, 2 * cells_ + ResetDim());
  }

  int32 cells_ = 0;
  NaturalGradient natural_;

 private:
  template <class AnyView>
  AnyView Cells(AnyView matrix, int32 first) const {
    return matrix.ColRange(first, cells_);
  }
  template <class AnyView>
  AnyView HiddenInput(AnyView in) const {
    return Cells(in, cells_ + ResetDim());
  }

  static void Subtract(CuConstView a, CuConstView b, CuView difference) {
    CopyScaled(1, a, difference);
    cu::Run(cu::Axpby{.alpha = -1, .in = b, .beta = 1, .out = difference});
  }

  Vector value_average_;
  Vector deriv_average_;
  double repair_total_ = 0;
  double count_ = 0;
  BaseFloat repair_threshold_ = 0.2f;
  BaseFloat repair_scale_ = 1e-5f;
  std::shared_ptr<UnitWatch> watch_;
};

}  // namespace

/// The input is (z, r, h_in, c_prev, s_prev), and the recurrent term is W (r * s_prev). Without a
/// projection, s_prev is left out and c_prev takes its part.
/// Config:  cell-dim=1024 [recurrent-dim=cell-dim] [param-stddev=1/sqrt(cell-dim)]
class GruNonlinearityComponent final
    : public ComponentImpl<GruNonlinearityComponent, GruComponent> {
 public:
  static constexpr std::string_view kType = "GruNonlinearityComponent";

  std::vector<Preconditioning> NaturalGradients() const override {
    return {natural_.ForWeights(false, true)};
  }

  int32 InputDim() const override { return 3 * cells_ + (IsProjected() ? 2 : 1) * recurrent_dim_; }

  std::shared_ptr<const cu::PreparedWeights> *OwnProductWeights() override { return &prepared_; }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Required("cell-dim", "<CellDim>", &cells_, kPositive);
    fields.Optional("recurrent-dim", "<RecurrentDim>", &recurrent_dim_, kPositive);
    ListWeights(fields, "w_h", "<w_h>");
    ListTrainingFields(fields);
    natural_.ListRanks(fields);
    fields.Optional("update-period", "<UpdatePeriod>", &natural_.update_period, kPositive);
  }

  void Initialize(ConfigLine &line, RandomEngine &random) override {
    if (recurrent_dim_ == kAutomatic) recurrent_dim_ = cells_;
    CheckSize(cells_, recurrent_dim_);
    InitializeAverages();
    weights_ =
        ForFanIn(cells_).WithOptions(line, "param").DrawMatrix(cells_, recurrent_dim_, random);
  }

  void Finish() override {
    GruComponent::Finish();
    CheckShape("w_h", weights_, cells_, recurrent_dim_);
    if (recurrent_dim_ > cells_)
      Fail("recurrent-dim {} exceeds cell-dim {}", recurrent_dim_, cells_);
    natural_.ChooseRanks(kMaxDim,
                         kMaxDim);  // For a GRU, Kaldi's default ranks ignore the dimensions.
  }

  int32 ResetDim() const override { return recurrent_dim_; }

  void SetRecurrentTerm(CuConstView in, CuView term) const override {
    const CuMatrix gated = GatedState(in);
    const MappedRows taps[] = {{gated}};
    cu::Run(cu::Product{
        taps, prepared_ ? prepared_->View() : weights_.View(), prepared_.get(), {}, term});
  }

  void BackpropRecurrentTerm(const BackpropArgs &args, CuConstView term_deriv,
                             CuView in_deriv) const override {
    const CuView gated_deriv = Reset(in_deriv);
    cu::Run(cu::MatMul{.a = term_deriv, .b = weights_, .out = gated_deriv});
    cu::Run(cu::Multiply{gated_deriv, Reset(args.in_value), IsProjected() ? 0.0f : 1.0f,
                         State(in_deriv)});
    cu::Run(cu::Multiply{.a = gated_deriv, .b = State(args.in_value), .out = Reset(in_deriv)});
    if (args.gradient.empty()) return;
    AddWeightsGradient(GatedState(args.in_value), term_deriv, args.gradient[0]);
  }

  CuMatrix GatedState(CuConstView in) const {
    CuMatrix gated(in.rows, recurrent_dim_, Init::kUndefined);
    cu::Run(cu::Multiply{.a = Reset(in), .b = State(in), .out = gated});
    return gated;
  }

  bool IsProjected() const { return recurrent_dim_ != cells_; }
  template <class AnyView>
  AnyView Reset(AnyView in) const {
    return in.ColRange(cells_, recurrent_dim_);
  }
  template <class AnyView>
  AnyView State(AnyView in) const {
    return in.ColRange(in.cols - recurrent_dim_, recurrent_dim_);
  }

  int32 recurrent_dim_ = kAutomatic;
  std::shared_ptr<const cu::PreparedWeights> prepared_;
};

/// The input is (z, h_in, c_prev), and the recurrent term is w * c_prev, with w a vector.
/// Config:  cell-dim=1024 [param-mean=0] [param-stddev=1]
class OutputGruNonlinearityComponent final
    : public ComponentImpl<OutputGruNonlinearityComponent, GruComponent> {
 public:
  static constexpr std::string_view kType = "OutputGruNonlinearityComponent";

  std::vector<Preconditioning> NaturalGradients() const override { return {natural_.ForRow()}; }

  OutputGruNonlinearityComponent() { natural_ = {.rank_in = 8, .update_period = 10}; }

  int32 InputDim() const override { return 3 * cells_; }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Required("cell-dim", "<CellDim>", &cells_, kPositive);
    fields.Parameter("w_h", "<w_h>", &diagonal_);
    ListTrainingFields(fields);
    fields.Optional("rank", "<Rank>", &natural_.rank_in, kPositive);
    fields.Optional("update-period", "<UpdatePeriod>", &natural_.update_period, kPositive);
  }

  void Initialize(ConfigLine &line, RandomEngine &random) override {
    InitializeAverages();
    diagonal_ = Gaussian{}.WithOptions(line, "param").DrawVector(cells_, random);
  }

  void Finish() override {
    GruComponent::Finish();
    CheckLength("w_h", diagonal_.Size(), cells_);
  }

  int32 ResetDim() const override { return 0; }

  void SetRecurrentTerm(CuConstView in, CuView term) const override {
    cu::Run(
        cu::Multiply{.a = PreviousCell(in), .b = diagonal_.View().AsRows(in.rows), .out = term});
  }

  void BackpropRecurrentTerm(const BackpropArgs &args, CuConstView term_deriv,
                             CuView in_deriv) const override {
    cu::Run(cu::Multiply{term_deriv, diagonal_.View().AsRows(in_deriv.rows), 1,
                         PreviousCell(in_deriv)});
    if (args.gradient.empty()) return;
    AddChannelDots({cells_}, term_deriv, PreviousCell(args.in_value),
                   RowOf(args.gradient[0].value.View()));
    ShowSamples(args.gradient[0], term_deriv, PreviousCell(args.in_value));
  }

  CuVector diagonal_;
};

template std::unique_ptr<Component> MakeComponent<GruNonlinearityComponent>();
template std::unique_ptr<Component> MakeComponent<OutputGruNonlinearityComponent>();

}  // namespace nnetkit
