#include "tests/nnet/compute/random-network.h"

#include <fmt/format.h>

#include "tests/nnet/networks.h"

namespace nnetkit::test {
namespace {

class Generator {
 public:
  Generator(uint64 seed, bool streamable) : random_(seed), streamable_(streamable) {}

  std::string Config() {
    for (int32 layers = Between(1, 5); layers > 0; --layers) nodes_.push_back(AddBlock());
    return config_ +
           fmt::format("output-node name=output input=Sum({}, {})\n", nodes_.back(), Combined(1));
  }

 private:
  int32 Between(int32 least, int32 most) {
    return least + static_cast<int32>(random_() % (most - least + 1));
  }
  std::string AnyNode() { return nodes_[Between(0, static_cast<int32>(nodes_.size()) - 1)]; }

  /// Only moves in time.
  std::string Moved(int32 depth) {
    if (depth == 0)
      return Between(0, 3) == 0 ? fmt::format("Scale(-0.5, {})", AnyNode()) : AnyNode();
    const std::string inner = Moved(Between(0, depth - 1));
    switch (Between(0, 5)) {
      case 0:
        return fmt::format("Round({}, {})", inner, Between(1, 3));
      case 1:
        return fmt::format("Switch({}, {})", inner, Moved(depth - 1));
      default:
        return fmt::format("Offset({}, {})", inner, Between(-3, 3));
    }
  }

  std::string Combined(int32 depth) {
    if (depth == 0) return Moved(Between(0, 2));
    const std::string inner = Combined(depth - 1);
    switch (Between(0, 9)) {
      case 0:
        return fmt::format("Sum({}, {})", inner, Combined(depth - 1));
      case 1:
        return fmt::format("Sum({}, IfDefined({}))", inner, Combined(depth - 1));
      case 2:
        return fmt::format("Failover({}, {})", Combined(depth - 1), inner);
      case 3:
        return fmt::format("Sum({}, Const(0.25, 4))", inner);
      case 4:
        return fmt::format("Sum({}, ReplaceIndex(ivector, t, 0))", inner);
      case 5:
        return streamable_
                   ? inner
                   : fmt::format("Sum({}, IfDefined(ReplaceIndex({}, t, 1)))", inner, AnyNode());
      default:
        return inner;
    }
  }

  std::string Add(const std::string &component, const std::string &input) {
    std::string name = fmt::format("n{}", ++count_);
    config_ += Layer(name, component, input);
    return name;
  }

  std::string Columns(const std::string &node, int32 offset) {
    std::string name = fmt::format("n{}", ++count_);
    config_ += fmt::format("dim-range-node name={} input-node={} dim-offset={} dim=4\n", name, node,
                           offset);
    return name;
  }

  /// Some of what a product can absorb, in any order.
  std::string Epilogue(std::string node) {
    for (int32 steps = Between(0, 3); steps > 0; --steps) {
      constexpr const char *kTypes[] = {"RectifiedLinearComponent", "BatchNormComponent",
                                        "DropoutComponent dropout-proportion=0.25",
                                        "NoOpComponent"};
      const int32 type = Between(0, 3);
      if (type == 3) node = fmt::format("Sum({}, {})", Moved(1), node);
      node = Add(fmt::format("{} dim=4", kTypes[type]), node);
    }
    return node;
  }

  std::string AddLoop(const std::string &input) {
    const std::string state = fmt::format("n{}", ++count_);
    const int32 sign = streamable_ || Between(0, 2) > 0 ? -1 : 1;
    const std::string near = fmt::format("Offset({}, {})", state, sign * Between(1, 3));
    const std::string far = fmt::format("Offset({}, {})", state, sign * Between(1, 4));
    const std::string second = Between(0, 1) == 0 ? fmt::format("IfDefined({})", far)
                                                  : fmt::format("Failover({}, {})", far, input);
    const std::string sum = Add("AffineComponent input-dim=12 output-dim=4",
                                fmt::format("Append(IfDefined({}), {}, {})", near, input, second));
    const std::string mixed = Epilogue(Add("AffineComponent input-dim=4 output-dim=4", sum));
    config_ += Layer(state, "TanhComponent dim=4", mixed);
    return Between(0, 1) == 0 ? state : mixed;
  }

  std::string AddPooling(const std::string &input) {
    const int32 period = Between(1, 3);
    const std::string sums = Add(
        fmt::format("StatisticsExtractionComponent input-dim=4 output-period={}", period), input);
    const int32 left = period * Between(0, 2);
    const std::string pooled =
        Add(fmt::format("StatisticsPoolingComponent input-dim=9 input-period={} left-context={} "
                        "right-context={} num-log-count-features=1 variance-floor=0.5",
                        period, left, period * Between(1, 2)),
            sums);
    return Add("NoOpComponent dim=4",
               fmt::format("Round({}, {})", Columns(pooled, Between(0, 5)), period));
  }

  std::string AddBlock() {
    const std::string input = Between(0, 2) == 0 ? nodes_.back() : Combined(2);
    const std::string pair = fmt::format("Append({}, {})", input, Combined(1));
    switch (Between(0, 7)) {
      case 0:
        return Epilogue(Add("TdnnComponent input-dim=8 output-dim=4 time-offsets=-2,1", pair));
      case 1:
        return Add(
            "TimeHeightConvolutionComponent num-filters-in=4 num-filters-out=2 height-in=2 "
            "height-out=2 time-offsets=-1,0,2 height-offsets=0,1 required-time-offsets=0",
            pair);
      case 2:
      case 3:
        return AddLoop(input);
      case 4:
        return AddPooling(input);
      case 5: {
        const std::string blocks =
            Add("TanhComponent dim=4", Add("DistributeComponent input-dim=8 output-dim=4", pair));
        return Add("NoOpComponent dim=4",
                   fmt::format("ReplaceIndex(Sum({0}, Offset({0}, 1, 1)), x, 0)", blocks));
      }
      case 6:
        return Columns(Add("AffineComponent input-dim=8 output-dim=6", pair), 1);
      default:
        return Epilogue(Add("AffineComponent input-dim=8 output-dim=4", pair));
    }
  }

  RandomEngine random_;
  bool streamable_;
  int32 count_ = 0;
  std::vector<std::string> nodes_ = {"input"};
  std::string config_ = "input-node name=input dim=4\ninput-node name=ivector dim=4\n";
};

}  // namespace

std::string RandomNetwork(uint64 seed, bool streamable) {
  return Generator(seed, streamable).Config();
}

}  // namespace nnetkit::test
