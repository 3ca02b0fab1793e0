#pragma once

// What a new type of component derives from.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/component.h"
#include "nnet/fields.h"

namespace nnetkit {

/// A component that is read, written, printed, scaled and added from the list of its fields.
class ComponentBase : public Component {
 public:
  void InitFromConfig(ConfigLine &line, RandomEngine &random) final;
  void Read(TokenReader &reader) final;
  void Write(TokenWriter &writer) const final;
  std::string Info() const override;

  std::vector<NamedParameter> NamedParameters() const override;
  UpdateOptions *GetUpdateOptions() final;
  void Scale(BaseFloat alpha) override;
  void Add(BaseFloat alpha, const Component &other) override;

  std::optional<Setting> GetSetting(std::string_view name) const override;

 protected:
  /// Names every field, in file order.
  virtual void ListFields(Fields &fields) = 0;
  /// Follows the fields of a config line: makes the parameters, from options that no file keeps.
  virtual void Initialize(ConfigLine & /*line*/, RandomEngine & /*random*/) {}
  /// Ends the reading of a config line or a file: checks that the fields agree, and
  /// works out what follows from them.
  virtual void Finish() {}
  /// What Info says between the type and the other options.
  virtual std::string InfoDims() const;

  /// The fields that an updatable component starts with.
  void ListUpdateOptions(Fields &fields);

  UpdateOptions update_;
  bool is_gradient_ = false;  ///< Kaldi's mark on a model that holds a gradient.

 private:
  /// ListFields, for a visitor that changes nothing.
  void Walk(Fields &fields) const;
  /// The fields that Scale and Add act on; sums come last, since averages need their old values.
  std::vector<Field> Addends() const;
};

/// Completes a class that has `static constexpr std::string_view kType`.
template <class Derived, class Base = ComponentBase>
class ComponentImpl : public Base {
 public:
  std::string_view Type() const final { return Derived::kType; }
  std::unique_ptr<Component> Copy() const final {
    return std::make_unique<Derived>(static_cast<const Derived &>(*this));
  }
};

/// A base for components whose output is as wide as their input.
class SameDimComponent : public ComponentBase {
 public:
  int32 InputDim() const final { return dim_; }
  int32 OutputDim() const final { return dim_; }

 protected:
  std::string InfoDims() const override;
  void ListDim(Fields &fields) { fields.Required("dim", "<Dim>", &dim_, kPositive); }

  int32 dim_ = 0;
};

/// For Info: "[percentiles(0,1,2,5 10,...)=(...), mean=0.4, stddev=0.1]", as Kaldi's scripts read
/// it from nnet-info. `values` is not empty.
std::string Summary(ConstVectorView values);

/// The ComponentFactory of a type.
template <class T>
std::unique_ptr<Component> MakeComponent() {
  return std::make_unique<T>();
}

}  // namespace nnetkit
