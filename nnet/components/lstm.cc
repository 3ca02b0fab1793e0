// LstmNonlinearityComponent: an LSTM's cell and gates.

#include <algorithm>

#include "nnet/components/common.h"
#include "nnet/components/self-repair.h"

namespace nnetkit {

/// The part of an LSTM that follows the affine map; cu::LstmCell has the formulas. Its parameters
/// are the peepholes. Config:  cell-dim=1024 [use-dropout=false] [param-stddev=1]
class LstmNonlinearityComponent final : public ComponentImpl<LstmNonlinearityComponent> {
 public:
  static constexpr std::string_view kType = "LstmNonlinearityComponent";

  int32 InputDim() const override { return kGates * Cells() + (use_dropout_ ? kMasks : 0); }
  int32 OutputDim() const override { return 2 * Cells(); }
  uint32 Properties() const override {
    return kUpdatable | kBackpropNeedsInput | kBackpropNeedsOutput;
  }

  std::string Info() const override {
    std::string text = ComponentImpl::Info();
    const std::array names = {"i_t_sigmoid", "f_t_sigmoid", "c_t_tanh", "o_t_sigmoid", "m_t_tanh"};
    for (int32 gate = 0; gate < kGates && count_ > 0; ++gate) {
      text += fmt::format(", {}={{ value-avg={}, deriv-avg={} }}", names[gate],
                          Summary(value_average_.Row(gate)), Summary(deriv_average_.Row(gate)));
    }
    return text;
  }

  void Propagate(const PropagateArgs &args) const override {
    cu::Run(cu::LstmCell{peepholes_, args.in, args.out});
  }

  void Backprop(const BackpropArgs &args) const override {
    CuMatrix spare(args.in_deriv == nullptr ? args.in_value.rows : 0, InputDim(), Init::kUndefined);
    const CuView in_deriv = args.in_deriv == nullptr ? spare.View() : *args.in_deriv;
    if (watches_.empty()) {
      cu::Run(cu::DiffLstmCell{peepholes_, args.in_value, args.out_deriv, in_deriv});
    } else {
      BackpropAndRepair(args, in_deriv);
    }
    if (args.gradient.empty()) return;

    // A peephole's gradient is its gate's derivative times the cell state that it sees.
    const CuView gradient = args.gradient[0].value;
    const CuConstView previous_cell = Block(args.in_value, 4), cell = Block(args.out_value, 0);
    AddChannelDots({Cells()}, Block(in_deriv, 0), previous_cell, RowOf(gradient, 0));
    AddChannelDots({Cells()}, Block(in_deriv, 1), previous_cell, RowOf(gradient, 1));
    AddChannelDots({Cells()}, Block(in_deriv, 3), cell, RowOf(gradient, 2));
  }

  std::vector<Preconditioning> NaturalGradients() const override {
    return {{.columns = {20}, .update_period = 2, .history = 1000, .shows_samples = false}};
  }

  void BeginSelfRepair(BaseFloat boost) override {
    for (int32 gate = 0; gate < kGates; ++gate) {
      const UnitWatch::Rule rule = {FunctionOf(gate), boost * repair_config_[kGates + gate],
                                    repair_config_[gate]};
      watches_.push_back(std::make_shared<UnitWatch>(rule, deriv_average_.Row(gate), count_));
    }
  }

  void EndSelfRepair(const Peers *peers) override {
    const double old_count = count_;
    for (int32 gate = 0; gate < kGates; ++gate) {
      count_ = watches_[gate]->PoolInto(peers, old_count, value_average_.Row(gate),
                                        deriv_average_.Row(gate));
      repair_probability_[gate] =
          static_cast<BaseFloat>(watches_[gate]->NumRepaired()) / static_cast<BaseFloat>(Cells());
    }
    watches_.clear();
  }

  void ZeroStats() override { count_ = 0; }

 private:
  /// Also the number of nonlinearities, each of which has statistics: i, f, tanh(c_in), o, tanh(c).
  static constexpr int32 kGates = 5;
  static constexpr int32 kMasks = 3;

  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Parameter("peepholes", "<Params>", &peepholes_);
    fields.Average("<ValueAvg>", &value_average_, &count_);
    fields.Average("<DerivAvg>", &deriv_average_, &count_);
    fields.Array("<SelfRepairConfig>", &repair_config_);
    fields.Average("<SelfRepairProb>", &repair_probability_, &count_);
    fields.UnlessUsual("use-dropout", "<UseDropout>", &use_dropout_, 0);
    fields.Sum("<Count>", &count_);
  }

  void Initialize(ConfigLine &line, RandomEngine &random) override {
    const int32 cells = RequireDim(line, "cell-dim");
    CheckSize(3 + 2 * kGates, cells);
    peepholes_ = Gaussian{}.WithOptions(line, "param").DrawMatrix(3, cells, random);
    value_average_ = deriv_average_ = Matrix(kGates, cells);
    repair_probability_.resize(kGates);
    const BaseFloat sigmoid = line.Get<BaseFloat>("sigmoid-self-repair-threshold").value_or(0.05f);
    const BaseFloat tanh = line.Get<BaseFloat>("tanh-self-repair-threshold").value_or(0.2f);
    repair_config_ = {sigmoid, sigmoid, tanh, sigmoid, tanh};
    repair_config_.insert(repair_config_.end(), kGates,
                          line.Get<BaseFloat>("self-repair-scale").value_or(1e-5f));
  }

  void Finish() override {
    CheckShape("the matrix of peepholes", peepholes_, 3, std::max(Cells(), 1));
    CheckedDim("input-dim", {int64{kGates} * Cells() + kMasks});
    CheckShape("<ValueAvg>", value_average_, kGates, Cells());
    CheckShape("<DerivAvg>", deriv_average_, kGates, Cells());
    CheckLength("<SelfRepairConfig>", std::ssize(repair_config_), int64{2} * kGates);
    CheckLength("<SelfRepairProb>", std::ssize(repair_probability_), kGates);
  }

  static cu::Activation FunctionOf(int32 gate) {
    return gate == 2 || gate == 4 ? cu::Activation::kTanh : cu::Activation::kSigmoid;
  }

  /// The cell's kernel keeps no gate, so the gates are computed again for self-repair.
  void BackpropAndRepair(const BackpropArgs &args, CuView in_deriv) const {
    const CuConstView previous_cell = Block(args.in_value, 4), cell = Block(args.out_value, 0);
    const auto watch = [&](int32 gate, CuConstView in, CuView deriv, int32 peephole = -1) {
      CuMatrix value(in);
      if (peephole >= 0) {
        cu::Run(cu::Multiply{peephole == 2 ? cell : previous_cell,
                             RowOf(peepholes_.View(), peephole).AsRows(in.rows), 1, value});
      }
      cu::Run(cu::Activate{FunctionOf(gate), value, value});
      watches_[gate]->Observe(value, deriv);
    };
    CuMatrix out_deriv(args.out_deriv);
    watch(4, cell, out_deriv.View().ColRange(0, Cells()));
    cu::Run(cu::DiffLstmCell{peepholes_, args.in_value, out_deriv, in_deriv});
    for (const auto [gate, peephole] : {std::array{0, 0}, {1, 1}, {2, -1}, {3, 2}}) {
      watch(gate, Block(args.in_value, gate), in_deriv.ColRange(gate * Cells(), Cells()), peephole);
    }
  }

  int32 Cells() const { return peepholes_.NumCols(); }
  CuConstView Block(CuConstView matrix, int32 i) const {
    return matrix.ColRange(i * Cells(), Cells());
  }

  CuMatrix peepholes_;
  bool use_dropout_ = false;
  Matrix value_average_;
  Matrix deriv_average_;
  Vector repair_config_;
  Vector repair_probability_;
  double count_ = 0;
  std::vector<std::shared_ptr<UnitWatch>> watches_;  ///< For each gate, during self-repair.
};

template std::unique_ptr<Component> MakeComponent<LstmNonlinearityComponent>();

}  // namespace nnetkit
