// Config lines, the list of fields, older file forms, and what is refused.

#include <catch2/catch.hpp>

#include "nnet/component-impl.h"
#include "nnet/config-line.h"
#include "tests/nnet/component-runner.h"

namespace nnetkit::test {
namespace {

using Catch::Contains;
using namespace std::string_literals;

TEST_CASE("A config line has a first word and values that run to the next key") {
  ConfigLine line(
      "\tnode name = a  input=Append(Offset(b, -1), c) empty= list=1,-2 quoted='x=1 #y' "
      "file=cmd --n=2 | # it's dim=3\r");
  CHECK(line.FirstWord() == "node");
  CHECK(line.Require<std::string>("name") == "a");
  CHECK(line.Require<std::string>("input") == "Append(Offset(b, -1), c)");
  CHECK(line.Require<std::string>("empty").empty());
  CHECK(line.Require<std::vector<int32>>("list") == std::vector<int32>{1, -2});
  CHECK(line.Require<std::string>("quoted") == "x=1 #y");
  CHECK_FALSE(line.Get<int32>("dim"));
  CHECK_THROWS_WITH(line.CheckAllUsed(), Contains("file"));
  CHECK(line.Require<std::string>("file") == "cmd --n=2 |");
  CHECK_NOTHROW(line.CheckAllUsed());

  CHECK(ConfigLine("  # a=1").Empty());
  CHECK(ConfigLine("a=1").FirstWord().empty());
  CHECK(ConfigLine("a=1 a=2").Get<int32>("a") == 1);
  CHECK_THROWS_WITH(ConfigLine("a='1"), Contains("quote"));
  CHECK_THROWS_WITH(ConfigLine("node stray a=1"), Contains("stray"));
}

TEST_CASE("Bad options are refused by name") {
  const std::pair<const char *, const char *> cases[] = {
      {"TahnComponent dim=3", "did you mean \"TanhComponent\""},
      {"TanhComponent", "dim is missing"},
      {"TanhComponent dim=0", "dim must be positive, got 0"},
      {"TanhComponent dim=2.5", "2.5"},
      {"NormalizeComponent dim=3 target-rsm=1", "did you mean \"target-rms\""},
      {"NormalizeComponent dim=3 target-rms=0,5", "0,5"},
      {"NormalizeComponent dim=4 block-dim=3", "block-dim 3 does not divide dim 4"},
      {"NormalizeComponent dim=2000000000 block-dim=1 add-log-stddev=true", "4000000000"},
      {"BatchNormComponent dim=3 epsilon=nan", "epsilon"},
      {"BatchNormComponent dim=2000000000", "too many"},
      {"AffineComponent input-dim=2000000000 output-dim=2000000000", "too many"},
      {"AffineComponent input-dim=2 output-dim=2 param-stddev=-1", "param-stddev"},
      {"GruNonlinearityComponent cell-dim=2000000000 recurrent-dim=1", "limit"},
      {"TdnnComponent input-dim=2 output-dim=2 time-offsets=0,2000000000", "time-offsets"},
      {"TdnnComponent input-dim=2 output-dim=2 time-offsets=1,0,1", "1 twice"},
      {"PermuteComponent column-map=0,0", "column-map"},
      {"DropoutComponent dim=3 dropout-proportion=1.1", "got 1.1"},
      {"StatisticsPoolingComponent input-dim=3 input-period=2 left-context=3 right-context=0",
       "left-context"},
      {"TimeHeightConvolutionComponent num-filters-in=1 num-filters-out=1 height-in=2 height-out=3 "
       "offsets=0,0",
       "height-out"},
      {"CompositeComponent num-components=1 component1='type=CompositeComponent'", "another"},
      {"CompositeComponent num-components=1 component1='type=ConstantComponent output-dim=1'",
       "cannot be part"},
      {"CompositeComponent num-components=2 component1='type=NoOpComponent dim=1' "
       "component2='type=NoOpComponent dim=2'",
       "component2"},
      {"SpatialBNComponent channels=2 momentum=1.75", "1.75"},
      {"SpatialBNComponent channels=2 order=CHWN", "CHWN"},
      {"SpatialBNComponent channels=65536 spatial-dim=65536", "limit"},
      {"ReduceComponent op=median dim=2 axes=0", "median"},
      {"ReduceComponent op=sum dim=2 shape=2 axes=0", "not both"},
      {"ReduceComponent op=sum axes=0", "dim or shape"},
      {"ReduceComponent op=sum dim=2 axes=", "empty"},
      {"ReduceComponent op=sum shape=2,3 axes=2", "axis 2"},
      {"ReduceComponent op=sum shape=2,3 axes=1,-1", "twice"},
      {"ReduceComponent op=weighted-sum dim=2 axes=0,time", "axes=time"},
      {"GatherComponent mode=static dim=3 indices=-4", "index -4"},
      {"GatherComponent mode=time dim=3 indices=0 axis=0", "unknown option \"axis\""},
      {"GatherComponent mode=ranges dim=3 lengths=1,0", "lengths"},
      {"GatherComponent mode=table num-rows=16777217 dim=1", "num-rows"},
      {"GatherComponent mode=table num-rows=99 dim=99 param-stddev=3e38 quantize=8bit", "finite"},
      {"LengthsPadComponent dim=3 target-length=0", "target-length"}};
  for (const auto &[config, message] : cases) {
    INFO(config);
    CHECK_THROWS_WITH(ComponentFromConfig(config), Contains(message));
  }
}

TEST_CASE("Files pass the checks of config lines") {
  CHECK_THROWS_WITH(
      ComponentFromBytes("<DropoutComponent> <Dim> 2 <DropoutProportion> 2 </DropoutComponent>"),
      Contains("dropout-proportion must be between 0 and 1"));
  CHECK_THROWS_WITH(ComponentFromBytes("<FixedAffineComponent> <LinearParams> [ 1 2 ] <BiasParams> "
                                       "[ 1 2 ] </FixedAffineComponent>"),
                    Contains("bias"));
  CHECK_THROWS_WITH(
      ComponentFromBytes(
          "<SpatialBNComponent> <Channels> 1 <Scale> [ 1 ] <Bias> [ 0 ] <RunningMean> [ 0 ] "
          "<RunningVar> [ -7 ] </SpatialBNComponent>"),
      Contains("-7"));
  CHECK_THROWS_WITH(
      ComponentFromBytes("<CompositeComponent> <NumComponents> 1 <CompositeComponent> "),
      Contains("another"));
}

TEST_CASE("Older forms are read, and written in today's") {
  const std::pair<std::string, const char *> cases[] = {
      {"<NormalizeComponent> <Dim> 3 <ValueAvg> [ 1 ] <DerivAvg> [ ] <Count> 9 "
       "</NormalizeComponent>",
       "<InputDim> 3 <TargetRms> 1 <AddLogStddev> F </"},
      {"<NoOpComponent> <Dim> 3 <ValueAvg> [ ] <DerivAvg> [ ] <Count> 0 </NoOpComponent>",
       "<Dim> 3 <BackpropScale> 1 </"},
      {"<AffineComponent> <LearningRate> 1 <LinearParams> [ 1 ] <BiasParams> [ 1 ] <IsGradient> T "
       "</AffineComponent>",
       "<AffineComponent> <IsGradient> T <LearningRate>"},
      {"<TdnnComponent> <LearningRate> 1 <TimeOffsets> [ 0 ] <LinearParams> [ 1 ] <BiasParams> [ ] "
       "<Alpha> 3 "
       "<RankInOut> 7 4 </TdnnComponent>",
       "<AlphaInOut> 3 3 <RankInOut> 7 4 </"},
      {"<ClipGradientComponent> <Dim> 3 <ClippingThreshold> 15 <NormBasedClipping> F "
       "<NumElementsClipped> 5 "
       "<NumElementsProcessed> 7 </ClipGradientComponent>",
       "<SelfRepairScale> 0 <NumElementsClipped> 5"},
      {"\0B<PermuteComponent> <ColumnMap> FV \4\2\0\0\0\0\0\x80\x3f\0\0\0\0</PermuteComponent> "s,
       "[ 1 0 ]"}};
  for (const auto &[old_form, today] : cases)
    CHECK_THAT(ComponentBytes(*ComponentFromBytes(old_form), false), Contains(today));
}

TEST_CASE("Binary files have Kaldi's sizes of numbers") {
  CHECK(
      ComponentBytes(*ComponentFromConfig("BatchNormComponent dim=1 epsilon=1"), true) ==
      "\0B<BatchNormComponent> <Dim> \4\1\0\0\0<BlockDim> \4\1\0\0\0<Epsilon> "
      "\4\0\0\x80\x3f<TargetRms> \4\0\0\x80\x3f"
      "<TestMode> F<Count> \x08\0\0\0\0\0\0\0\0<StatsMean> FV \4\1\0\0\0\0\0\0\0<StatsVar> FV \4\1\0\0\0\0\0\0\0</BatchNormComponent> "s);
}

TEST_CASE("A nonlinearity's statistics are pooled by their counts") {
  const auto a = ComponentFromConfig("TanhComponent dim=1");
  const auto with = [](const std::string &mean, const std::string &count) {
    return ComponentFromBytes("<TanhComponent> <Dim> 1 <ValueAvg> [ " + mean +
                              " ] <DerivAvg> [ ] <Count> " + count + " </TanhComponent>");
  };
  a->Add(1, *with("2", "3"));
  a->Add(0.5, *with("6", "2"));
  CHECK_THAT(ComponentBytes(*a, false), Contains("[ 3 ]") && Contains("<Count> 4 "));
}

TEST_CASE("Options can be read by name") {
  const auto dropout = ComponentFromConfig("GeneralDropoutComponent dim=6");
  CHECK(dropout->GetSetting("block-dim") == Setting(6));
  CHECK_FALSE(dropout->GetSetting("epsilon"));

  const auto composite = ComponentFromConfig(
      "CompositeComponent num-components=1 "
      "component1='type=SpatialBNComponent channels=2 learning-rate-factor=0.5'");
  CHECK(Leaves(*composite)[0]->GetSetting("learning-rate-factor") == Setting(0.5f));
  CHECK(composite->NamedParameters()[0].name.starts_with("component1."));
}

class TestComponent final : public ComponentImpl<TestComponent, SameDimComponent> {
 public:
  static constexpr std::string_view kType = "TestComponent";
  uint32 Properties() const override { return 0; }
  void Propagate(const PropagateArgs &) const override {}
  void Backprop(const BackpropArgs &) const override {}

 private:
  void ListFields(Fields &fields) override {
    ListDim(fields);
    fields.Optional("limit", "<Limit>", &limit_, kPositive);
  }
  BaseFloat limit_ = 1;
};

TEST_CASE("A program can register a type of its own") {
  RegisterComponent(TestComponent::kType, MakeComponent<TestComponent>);
  const std::string text =
      ComponentBytes(*ComponentFromConfig("TestComponent dim=2 limit=0.5"), false);
  CHECK(text == "<TestComponent> <Dim> 2 <Limit> 0.5 </TestComponent> ");
  CHECK(ComponentFromBytes(text)->Info() == "TestComponent, dim=2, limit=0.5");
  CHECK_THROWS_WITH(RegisterComponent("TanhComponent", MakeComponent<TestComponent>),
                    Contains("already"));
}

}  // namespace
}  // namespace nnetkit::test
