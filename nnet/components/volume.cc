// Convolution and max-pooling within one row, which is a volume [x, y, z].

#include <array>

#include "nnet/components/patches.h"

namespace nnetkit {
namespace {

/// A window that slides along one axis, without padding.
struct Slide {
  int32 Positions() const { return (dim - size) / stride + 1; }

  int32 dim = 0;
  int32 size = 0;
  int32 stride = 1;
  int32 column_stride = 0;  ///< Columns from one element of the axis to the next.
};

struct Volume {
  /// Columns run x-major, with z fastest or else y.
  void Finish(bool z_fastest) {
    for (const Slide &axis : {x, y, z}) {
      if (axis.size > axis.dim)
        Fail("a window of {} does not fit a dimension of {}", axis.size, axis.dim);
    }
    CheckedDim("input-dim", {x.dim, y.dim, z.dim});
    CheckedDim("the size of a frame's patches", {Positions(), WindowSize()});
    x.column_stride = y.dim * z.dim;
    y.column_stride = z_fastest ? z.dim : 1;
    z.column_stride = z_fastest ? 1 : y.dim;
  }

  int32 Size() const { return x.dim * y.dim * z.dim; }
  int32 Positions() const { return x.Positions() * y.Positions() * z.Positions(); }
  int32 WindowSize() const { return x.size * y.size * z.size; }

  /// Both the positions and each window's cells run x-major, with z fastest.
  Patches MakePatches() const {
    std::vector<int32> cells = {0};
    const auto expand = [&](int32 count, int64 distance) {
      std::vector<int32> longer;
      longer.reserve(cells.size() * count);
      for (const int32 cell : cells) {
        for (int32 i = 0; i < count; ++i) longer.push_back(static_cast<int32>(cell + i * distance));
      }
      cells = std::move(longer);
    };
    for (const Slide &axis : {x, y, z})
      expand(axis.Positions(), int64{axis.stride} * axis.column_stride);
    for (const Slide &axis : {x, y, z}) expand(axis.size, axis.column_stride);
    return {cells, Positions(), 1};
  }

  void ListDims(Fields &fields) {
    fields.Required("input-x-dim", "<InputXDim>", &x.dim, kPositive);
    fields.Required("input-y-dim", "<InputYDim>", &y.dim, kPositive);
    fields.Required("input-z-dim", "<InputZDim>", &z.dim, kPositive);
  }

  Slide x;
  Slide y;
  Slide z;
};

}  // namespace

/// Filters that span all of z slide along x and y. The output is [x, y, filter].
/// Config:  input-x-dim=11 input-y-dim=40 input-z-dim=1 filt-x-dim=3 filt-y-dim=8 filt-x-step=1
///          filt-y-step=1 (num-filters=64 | matrix=FILE) [input-vectorization-order=zyx|yzx]
class ConvolutionComponent final : public ComponentImpl<ConvolutionComponent, WeightedComponent> {
 public:
  static constexpr std::string_view kType = "ConvolutionComponent";

  int32 InputDim() const override { return volume_.Size(); }
  int32 OutputDim() const override { return volume_.Positions() * weights_.NumRows(); }

  void Propagate(const PropagateArgs &args) const override {
    volume_.MakePatches().Convolve({weights_, bias_}, args.in, args.out);
  }

  void Backprop(const BackpropArgs &args) const override {
    const Patches patches = volume_.MakePatches();
    patches.BackpropParameters(args);
    if (args.in_deriv != nullptr) patches.BackpropInput(weights_, args.out_deriv, *args.in_deriv);
  }

 private:
  static constexpr int32 kYFastest = 0;
  static constexpr int32 kZFastest = 1;
  static constexpr std::string_view kOrders[] = {"yzx", "zyx"};

  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    volume_.ListDims(fields);
    fields.Required("filt-x-dim", "<FiltXDim>", &volume_.x.size, kPositive);
    fields.Required("filt-y-dim", "<FiltYDim>", &volume_.y.size, kPositive);
    fields.Required("filt-x-step", "<FiltXStep>", &volume_.x.stride, kPositive);
    fields.Required("filt-y-step", "<FiltYStep>", &volume_.y.stride, kPositive);
    // A word in a config line, and its number in a file.
    fields.Choice("input-vectorization-order", "", &order_, kOrders);
    fields.Required("", "<InputVectorization>", &order_, {kYFastest, kZFastest, "0 or 1"});
    ListWeightsAndBias(fields, "<FilterParams>");
    fields.Optional("", "<IsGradient>", &is_gradient_);
  }

  void Initialize(ConfigLine &line, RandomEngine &random) override {
    if (LoadWeights(line, true)) return CheckDimIfGiven(line, "num-filters", weights_.NumRows());
    FinishVolume();
    DrawWeights(RequireDim(line, "num-filters"), volume_.WindowSize(), Gaussian{}, line, random);
  }

  void Finish() override {
    FinishVolume();
    CheckWeights(true);
    CheckShape("the matrix of filters", weights_, weights_.NumRows(), volume_.WindowSize());
    CheckedDim("output-dim", {volume_.Positions(), weights_.NumRows()});
  }

  void FinishVolume() {
    volume_.z.size = volume_.z.dim;
    volume_.Finish(order_ == kZFastest);
  }

  Volume volume_;
  int32 order_ = kZFastest;
};

/// The maximum in a sliding box. Each value that equals it gets the whole derivative.
/// Config:  input-A-dim, pool-A-size and pool-A-step, for A = x, y and z.
class MaxpoolingComponent final : public ComponentImpl<MaxpoolingComponent> {
 public:
  static constexpr std::string_view kType = "MaxpoolingComponent";

  int32 InputDim() const override { return volume_.Size(); }
  int32 OutputDim() const override { return volume_.Positions(); }
  uint32 Properties() const override { return kBackpropNeedsInput | kBackpropNeedsOutput; }

  void Propagate(const PropagateArgs &args) const override {
    cu::Run(cu::Reduce{.op = cu::ReduceOp::kMax,
                       .shape = PatchShape(),
                       .in = volume_.MakePatches().Extract(args.in),
                       .out = args.out});
  }

  void Backprop(const BackpropArgs &args) const override {
    if (args.in_deriv == nullptr) return;
    const Patches patches = volume_.MakePatches();
    const CuMatrix values = patches.Extract(args.in_value);
    CuMatrix deriv(values.NumRows(), values.NumCols(), Init::kUndefined);
    cu::Run(cu::DiffReduce{
        cu::ReduceOp::kMax, PatchShape(), {}, values, args.out_value, args.out_deriv, deriv});
    patches.Scatter(deriv, *args.in_deriv);
  }

 private:
  void ListFields(Fields &fields) override {
    volume_.ListDims(fields);
    fields.Required("pool-x-size", "<PoolXSize>", &volume_.x.size, kPositive);
    fields.Required("pool-y-size", "<PoolYSize>", &volume_.y.size, kPositive);
    fields.Required("pool-z-size", "<PoolZSize>", &volume_.z.size, kPositive);
    fields.Required("pool-x-step", "<PoolXStep>", &volume_.x.stride, kPositive);
    fields.Required("pool-y-step", "<PoolYStep>", &volume_.y.stride, kPositive);
    fields.Required("pool-z-step", "<PoolZStep>", &volume_.z.stride, kPositive);
  }

  void Finish() override { volume_.Finish(true); }
  std::string InfoDims() const override { return ""; }

  cu::ReduceShape PatchShape() const {
    return cu::ReduceShape::Of(std::array{volume_.Positions(), volume_.WindowSize()},
                               std::array{1});
  }

  Volume volume_;
};

template std::unique_ptr<Component> MakeComponent<ConvolutionComponent>();
template std::unique_ptr<Component> MakeComponent<MaxpoolingComponent>();

}  // namespace nnetkit
