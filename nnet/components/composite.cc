// CompositeComponent: several components that run as one.

#include <algorithm>

#include "matrix/io/token-stream.h"
#include "nnet/components/common.h"

namespace nnetkit {

/// Components applied in turn, as one. The trainer uses its options for all of them.
/// Config:  num-components=2 component1='type=TanhComponent dim=8'
///          component2='type=AffineComponent input-dim=8 output-dim=4'
class CompositeComponent final : public ComponentImpl<CompositeComponent> {
 public:
  static constexpr std::string_view kType = "CompositeComponent";

  CompositeComponent() = default;
  CompositeComponent(const CompositeComponent &other)
      : ComponentImpl(other), max_rows_(other.max_rows_) {
    for (const auto &member : other.members_) members_.push_back(member->Copy());
  }

  int32 InputDim() const override { return members_.front()->InputDim(); }
  int32 OutputDim() const override { return members_.back()->OutputDim(); }

  uint32 Properties() const override {
    uint32 properties = kBackpropNeedsInput | kBackpropNeedsOutput;
    for (const auto &member : members_)
      properties |= member->Properties() & (kUpdatable | kStoresStats);
    return properties;
  }

  void Propagate(const PropagateArgs &args) const override {
    Trace trace(members_.size());
    PropagateArgs call = args;
    for (size_t i = 0; i < members_.size(); ++i) {
      const bool is_last = i + 1 == members_.size();
      if (!is_last)
        trace[i].out = CuMatrix(args.out.rows, members_[i]->OutputDim(), Init::kUndefined);
      call.out = is_last ? args.out : trace[i].out.View();
      call.memo = args.memo == nullptr ? nullptr : &trace[i].memo;
      members_[i]->Propagate(call);
      if (args.memo == nullptr && i > 0) trace[i - 1].out = {};
      call.in = call.out;
    }
    Remember(args, std::move(trace));
  }

  void Backprop(const BackpropArgs &args) const override {
    const auto &trace = Recall<Trace>(args.memo);
    BackpropArgs call = args;
    std::span<Gradient> gradients = args.gradient;
    CuMatrix out_deriv;
    for (size_t i = members_.size(); i-- > 0;) {
      CuMatrix in_deriv(i == 0 ? 0 : args.out_deriv.rows, members_[i]->InputDim(),
                        Init::kUndefined);
      const CuView in_deriv_view = in_deriv;
      call.in_value = i == 0 ? args.in_value : trace[i - 1].out.View();
      call.in_deriv = i == 0 ? args.in_deriv : &in_deriv_view;
      call.gradient = gradients.last(gradients.empty() ? 0 : members_[i]->Parameters().size());
      call.memo = trace[i].memo.get();
      members_[i]->Backprop(call);
      gradients = gradients.first(gradients.size() - call.gradient.size());
      out_deriv = std::move(in_deriv);
      call.out_deriv = out_deriv;
      call.out_value = call.in_value;
    }
  }

  void StoreStats(const Memo &memo) override {
    const auto &trace = Recall<Trace>(&memo);
    for (size_t i = 0; i < members_.size(); ++i) {
      if (trace[i].memo != nullptr) members_[i]->StoreStats(*trace[i].memo);
    }
  }

  void ZeroStats() override {
    for (const auto &member : members_) member->ZeroStats();
  }

  bool LacksStats() const override {
    return std::any_of(members_.begin(), members_.end(),
                       [](const auto &member) { return member->LacksStats(); });
  }

  std::vector<NamedParameter> NamedParameters() const override {
    std::vector<NamedParameter> all;
    for (size_t i = 0; i < members_.size(); ++i) {
      for (NamedParameter &parameter : members_[i]->NamedParameters()) {
        parameter.name = fmt::format("component{}.{}", i + 1, parameter.name);
        all.push_back(std::move(parameter));
      }
    }
    return all;
  }

  std::vector<Component *> Members() override {
    std::vector<Component *> members;
    for (const auto &member : members_) members.push_back(member.get());
    return members;
  }

  void Scale(BaseFloat alpha) override {
    for (const auto &member : members_) member->Scale(alpha);
  }

  void Add(BaseFloat alpha, const Component &other) override {
    ComponentBase::Add(alpha, other);
    const auto &others = static_cast<const CompositeComponent &>(other).members_;
    if (others.size() != members_.size()) {
      Fail("one composite has {} components and the other {}", members_.size(), others.size());
    }
    for (size_t i = 0; i < members_.size(); ++i) members_[i]->Add(alpha, *others[i]);
  }

  std::string Info() const override {
    std::string info(kType);
    for (size_t i = 0; i < members_.size(); ++i) {
      info += fmt::format("{} sub-component{} = {{ {} }}", i == 0 ? "" : ",", i + 1,
                          members_[i]->Info());
    }
    return info;
  }

 private:
  struct MemberTrace {
    CuMatrix out;  ///< Empty for the last member.
    std::unique_ptr<Memo> memo;
  };
  using Trace = std::vector<MemberTrace>;

  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Optional("max-rows-process", "<MaxRowsProcess>", &max_rows_);
    auto count = static_cast<int32>(members_.size());
    fields.Required("num-components", "<NumComponents>", &count, kPositive);
    if (TokenReader *reader = fields.Reader()) {
      AddMembers(count, [&](const std::string &) {
        if (reader->PeekToken() == fmt::format("<{}>", kType)) RefuseNesting();
        return ReadComponent(*reader);
      });
    }
    if (TokenWriter *writer = fields.Writer()) {
      for (const auto &member : members_) member->Write(*writer);
    }
  }

  void Initialize(ConfigLine &line, RandomEngine &random) override {
    AddMembers(line.Require<int32>("num-components"), [&](const std::string &key) {
      ConfigLine inner(line.Require<std::string>(key));
      if (inner.Get<std::string>("type") == kType) RefuseNesting();
      return NewComponent(inner, random);
    });
  }

  template <class Make>
  void AddMembers(int32 count, Make make) {
    for (int32 i = 0; i < count; ++i) {
      const std::string key = fmt::format("component{}", i + 1);
      InContext(key, [&] { AddMember(make(key)); });
    }
  }

  void AddMember(std::unique_ptr<Component> member) {
    if (!IsRowWise(*member)) Fail("a {} cannot be part of a composite", member->Type());
    if (!members_.empty() && member->InputDim() != OutputDim()) {
      Fail("it takes {} columns, but the one before it gives {}", member->InputDim(), OutputDim());
    }
    members_.push_back(std::move(member));
  }

  [[noreturn]] static void RefuseNesting() { Fail("a composite cannot be part of another"); }

  /// Kaldi refuses the types named here whatever their options.
  static bool IsRowWise(const Component &member) {
    for (const char *type :
         {"TdnnComponent", "TimeHeightConvolutionComponent", "BackpropTruncationComponent",
          "DropoutComponent", "GeneralDropoutComponent", "SpecAugmentTimeMaskComponent"}) {
      if (member.Type() == type) return false;
    }
    const std::vector<Tap> taps = member.Taps();
    return taps.size() == 1 && taps[0].offset == 0 && !member.GetWindow() &&
           !member.StageLength() && (member.Properties() & (kNeedsNoInput | kDistributes)) == 0;
  }

  int32 max_rows_ = 4096;  ///< Kaldi's limit on its own memory, which has no effect.
  std::vector<std::unique_ptr<Component>> members_;
};

template std::unique_ptr<Component> MakeComponent<CompositeComponent>();

}  // namespace nnetkit
