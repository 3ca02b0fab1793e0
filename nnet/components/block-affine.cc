// Affine maps with a block-diagonal matrix: block i of the output reads block i of the input.

#include <algorithm>

#include "nnet/components/affine.h"

namespace nnetkit {
namespace {

class BlockDiagonalComponent : public WeightedComponent {
 public:
  int32 InputDim() const final { return weights_.NumCols() * num_blocks_; }
  int32 OutputDim() const final { return BlockRows() * num_blocks_; }

  void Propagate(const PropagateArgs &args) const final {
    for (int32 b = 0; b < num_blocks_; ++b) {
      const LinearMap map{WeightsOf(weights_.View(), b), BiasOf(bias_.View(), b)};
      ApplyLinearMap(map, Block(args.in, b), Block(args.out, b));
    }
  }

  void Backprop(const BackpropArgs &args) const final {
    for (int32 b = 0; b < num_blocks_; ++b) {
      const CuConstView out_deriv = Block(args.out_deriv, b);
      if (args.in_deriv != nullptr) {
        cu::Run(cu::MatMul{
            .a = out_deriv, .b = WeightsOf(weights_.View(), b), .out = Block(*args.in_deriv, b)});
      }
      if (args.gradient.empty()) continue;
      cu::Run(cu::MatMul{.a = out_deriv,
                         .transpose_a = true,
                         .b = Block(args.in_value, b),
                         .beta = 1,
                         .out = WeightsOf(args.gradient[0].value.View(), b)});
    }
    if (!args.gradient.empty())
      AddChannelSums({weights_.NumRows()}, args.out_deriv, args.gradient[1]);
  }

 protected:
  /// Whether all blocks have the same weights. Otherwise theirs are stacked.
  virtual bool Repeats() const = 0;

  void ListFields(Fields &fields) final {
    ListUpdateOptions(fields);
    fields.Required(CountName(), Repeats() ? "<NumRepeats>" : "<NumBlocks>", &num_blocks_,
                    kPositive);
    ListWeightsAndBias(fields);
    fields.Alias("", "<IsGradient>", &is_gradient_);
  }

  void Initialize(ConfigLine &line, RandomEngine &random) final {
    const int32 input_dim = RequireDim(line, "input-dim");
    const int32 output_dim = RequireDim(line, "output-dim");
    CheckDivides(CountName(), num_blocks_, "input-dim", input_dim);
    CheckDivides(CountName(), num_blocks_, "output-dim", output_dim);
    DrawWeights(Repeats() ? output_dim / num_blocks_ : output_dim, input_dim / num_blocks_,
                Gaussian{.stddev = Repeats() ? 0.0f : 1.0f}, line, random);
  }

  void Finish() final {
    CheckWeights(true);
    if (!Repeats()) CheckDivides(CountName(), num_blocks_, "output-dim", weights_.NumRows());
    CheckedDim("input-dim", {weights_.NumCols(), num_blocks_});
    CheckedDim("output-dim", {BlockRows(), num_blocks_});
  }

 private:
  std::string_view CountName() const { return Repeats() ? "num-repeats" : "num-blocks"; }
  int32 BlockRows() const { return weights_.NumRows() / (Repeats() ? 1 : num_blocks_); }
  int32 FirstRow(int32 b) const { return Repeats() ? 0 : b * BlockRows(); }

  template <class AnyView>
  AnyView Block(AnyView matrix, int32 b) const {
    const int32 width = matrix.cols / num_blocks_;
    return matrix.ColRange(b * width, width);
  }
  template <class AnyView>
  AnyView WeightsOf(AnyView weights, int32 b) const {
    return weights.RowRange(FirstRow(b), BlockRows());
  }
  CuConstVectorView BiasOf(CuConstVectorView bias, int32 b) const {
    return bias.Range(FirstRow(b), BlockRows());
  }

  int32 num_blocks_ = 0;
};

}  // namespace

/// Config:  input-dim=30 output-dim=12 num-blocks=3
class BlockAffineComponent final
    : public ComponentImpl<BlockAffineComponent, BlockDiagonalComponent> {
 public:
  static constexpr std::string_view kType = "BlockAffineComponent";
  bool Repeats() const override { return false; }
};

/// Config:  input-dim=30 output-dim=12 num-repeats=3
class RepeatedAffineComponent final
    : public ComponentImpl<RepeatedAffineComponent, BlockDiagonalComponent> {
 public:
  static constexpr std::string_view kType = "RepeatedAffineComponent";
  bool Repeats() const override { return true; }
};

class NaturalGradientRepeatedAffineComponent final
    : public ComponentImpl<NaturalGradientRepeatedAffineComponent, BlockDiagonalComponent> {
 public:
  static constexpr std::string_view kType = "NaturalGradientRepeatedAffineComponent";

  std::vector<Preconditioning> NaturalGradients() const override {
    return {{.columns = {std::clamp(weights_.NumCols() / 2, 1, 40)},
             .with_bias = true,
             .shows_samples = false}};
  }
  bool Repeats() const override { return true; }
};

template std::unique_ptr<Component> MakeComponent<BlockAffineComponent>();
template std::unique_ptr<Component> MakeComponent<RepeatedAffineComponent>();
template std::unique_ptr<Component> MakeComponent<NaturalGradientRepeatedAffineComponent>();

}  // namespace nnetkit
