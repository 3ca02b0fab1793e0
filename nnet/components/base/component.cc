// The table of component types.

#include "nnet/component.h"

#include <map>
#include <mutex>

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"
#include "nnet/config-line.h"

namespace nnetkit {

// Each type's file instantiates this, so that the table needs no headers.
template <class T>
std::unique_ptr<Component> MakeComponent();

constexpr ComponentFactory kBuiltInTypes[] = {
    MakeComponent<class AffineComponent>,
    MakeComponent<class BackpropTruncationComponent>,
    MakeComponent<class BatchNormComponent>,
    MakeComponent<class BlockAffineComponent>,
    MakeComponent<class ClipGradientComponent>,
    MakeComponent<class CompositeComponent>,
    MakeComponent<class ConstantComponent>,
    MakeComponent<class ConstantFunctionComponent>,
    MakeComponent<class ConvolutionComponent>,
    MakeComponent<class DistributeComponent>,
    MakeComponent<class DropoutComponent>,
    MakeComponent<class DropoutMaskComponent>,
    MakeComponent<class ElementwiseProductComponent>,
    MakeComponent<class FixedAffineComponent>,
    MakeComponent<class FixedBiasComponent>,
    MakeComponent<class FixedScaleComponent>,
    MakeComponent<class GatherComponent>,
    MakeComponent<class GeneralDropoutComponent>,
    MakeComponent<class GruNonlinearityComponent>,
    MakeComponent<class LengthsPadComponent>,
    MakeComponent<class LinearComponent>,
    MakeComponent<class LogSoftmaxComponent>,
    MakeComponent<class LstmNonlinearityComponent>,
    MakeComponent<class MaxpoolingComponent>,
    MakeComponent<class NaturalGradientAffineComponent>,
    MakeComponent<class NaturalGradientPerElementScaleComponent>,
    MakeComponent<class NaturalGradientRepeatedAffineComponent>,
    MakeComponent<class NoOpComponent>,
    MakeComponent<class NormalizeComponent>,
    MakeComponent<class OutputGruNonlinearityComponent>,
    MakeComponent<class PerElementOffsetComponent>,
    MakeComponent<class PerElementScaleComponent>,
    MakeComponent<class PermuteComponent>,
    MakeComponent<class PnormComponent>,
    MakeComponent<class RectifiedLinearComponent>,
    MakeComponent<class ReduceComponent>,
    MakeComponent<class RepeatedAffineComponent>,
    MakeComponent<class RestrictedAttentionComponent>,
    MakeComponent<class ScaleAndOffsetComponent>,
    MakeComponent<class SigmoidComponent>,
    MakeComponent<class SoftmaxComponent>,
    MakeComponent<class SpatialBNComponent>,
    MakeComponent<class SpecAugmentTimeMaskComponent>,
    MakeComponent<class StatisticsExtractionComponent>,
    MakeComponent<class StatisticsPoolingComponent>,
    MakeComponent<class SumBlockComponent>,
    MakeComponent<class SumGroupComponent>,
    MakeComponent<class TanhComponent>,
    MakeComponent<class TdnnComponent>,
    MakeComponent<class TimeHeightConvolutionComponent>,
};

namespace {

class Registry {
 public:
  static Registry &Instance() {
    static Registry &registry = *new Registry;  // Other threads may use it at exit.
    return registry;
  }

  void Add(std::string_view type, ComponentFactory factory) {
    const std::lock_guard lock(mutex_);
    if (factories_.emplace(type, factory).first->second != factory) {
      Fail("there is already a component type {}", Quoted(type));
    }
  }

  /// Null for an unknown type.
  ComponentFactory Find(std::string_view type) {
    const std::lock_guard lock(mutex_);
    const auto found = factories_.find(type);
    return found == factories_.end() ? nullptr : found->second;
  }

  std::vector<std::string> Types() {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> types;
    types.reserve(factories_.size());
    for (const auto &[type, factory] : factories_) types.push_back(type);
    return types;
  }

 private:
  Registry() {
    for (const ComponentFactory factory : kBuiltInTypes) Add(factory()->Type(), factory);
  }

  std::mutex mutex_;
  std::map<std::string, ComponentFactory, std::less<>> factories_;
};

std::unique_ptr<Component> NewOfType(std::string_view type) {
  const ComponentFactory factory = Registry::Instance().Find(type);
  if (factory == nullptr) {
    Fail("unknown component type {}{}", Quoted(type), DidYouMean(type, ComponentTypes()));
  }
  return factory();
}

}  // namespace

int64 NumParameters(const Component &component) {
  int64 count = 0;
  for (const NamedParameter &parameter : component.NamedParameters())
    count += parameter.values.Size();
  return count;
}

std::vector<CuView> Component::Parameters() {
  std::vector<CuView> parameters;
  for (const NamedParameter &parameter : NamedParameters()) {
    const auto [data, rows, cols, stride] = parameter.values;
    parameters.push_back({const_cast<BaseFloat *>(data), rows, cols, stride});
  }
  return parameters;
}

std::vector<Component *> Leaves(Component &component) {
  std::vector<Component *> members = component.Members();
  if (members.empty()) members.push_back(&component);
  return members;
}

std::unique_ptr<Component> NewComponent(ConfigLine &line, RandomEngine &random) {
  std::unique_ptr<Component> component = NewOfType(line.Require<std::string>("type"));
  component->InitFromConfig(line, random);
  line.CheckAllUsed();
  return component;
}

std::unique_ptr<Component> NewOfNextType(TokenReader &reader) {
  const std::string token = reader.ReadToken();
  if (!token.starts_with('<') || !token.ends_with('>')) {
    Fail("expected a component's type, got {}", Quoted(token));
  }
  return NewOfType(token.substr(1, token.size() - 2));
}

std::unique_ptr<Component> ReadComponent(TokenReader &reader) {
  std::unique_ptr<Component> component = NewOfNextType(reader);
  component->Read(reader);
  return component;
}

void RegisterComponent(std::string_view type, ComponentFactory factory) {
  Registry::Instance().Add(type, factory);
}

std::vector<std::string> ComponentTypes() { return Registry::Instance().Types(); }

}  // namespace nnetkit
