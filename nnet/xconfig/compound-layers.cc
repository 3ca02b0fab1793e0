// Layers whose type lists their operations, such as relu-batchnorm-dropout-layer; and residual
// blocks.

#include <algorithm>
#include <array>

#include "matrix/text.h"
#include "nnet/xconfig/layer.h"

namespace nnetkit::xconfig {
namespace {

/// The operations that keep their input's shape, by the word for each.
using Operations = std::unordered_map<std::string_view, Part>;

constexpr auto kOperationWords = std::to_array<std::string_view>(
    {"relu", "sigmoid", "tanh", "renorm", "batchnorm", "spatialbn", "so", "dropout"});

/// For rows of `dim` columns. `filters` is the columns at each place of an image, or else 0.
Operations MakeOperations(Layer &layer, int64 dim, int64 filters) {
  const std::string block = filters > 0 ? Option("block-dim", filters) : "";
  const std::string rms = layer.Pass({"target-rms"});
  const std::string repair =
      filters > 0 ? layer.Pass({"self-repair-scale=2e-05", "self-repair-lower-threshold=0.05"})
                  : layer.Pass({"self-repair-scale=1e-05"});
  const int64 channels = filters > 0 ? filters : dim;
  const std::string image = Option("channels", channels) + Option("spatial-dim", dim / channels);
  return {
      {"relu", SameDim("RectifiedLinear", dim, block + repair)},
      {"sigmoid", SameDim("Sigmoid", dim, repair)},
      {"tanh", SameDim("Tanh", dim, repair)},
      {"renorm", SameDim("Normalize", dim, rms)},
      {"batchnorm", SameDim("BatchNorm", dim, block + rms)},
      {"spatialbn", {"SpatialBN", image + " order=NHWC", dim}},
      {"so", SameDim("ScaleAndOffset", dim, filters > 0 ? block : " max-change=0.5")},
      {"dropout", SameDim("Dropout", dim, layer.Pass({"dropout-proportion=0.5"}))},
  };
}

/// Applies the operations that the type names. The word `turn` makes the change of shape `change`,
/// after which the operations are those of `after`.
Signal RunOperations(Layer &layer, Signal x, Operations operations, std::string_view turn = "",
                     const Part &change = {}, const Operations &after = {}) {
  for (const std::string_view word : layer.TypeWords()) {
    if (word == "layer" || word == "noconv") continue;
    x = layer.Apply(fmt::format(".{}", word), word == turn ? change : operations.at(word), x);
    if (word == turn) operations = after;
  }
  return x;
}

/// An affine map, perhaps through a bottleneck, and then the operations.
Signal DenseCompound(Layer &layer) {
  Signal x = layer.Input();
  const bool log_stddev = layer.Get("add-log-stddev", false);
  const int64 dim = layer.Size("dim", x.dim) - (log_stddev ? 1 : 0);
  if (log_stddev && (layer.TypeWords().end()[-2] != "renorm" || dim == 0)) {
    Fail("add-log-stddev needs a type that ends in renorm-layer, and a dim of 2 or more");
  }
  const std::string update = layer.Pass({"max-change=0.75", "learning-rate-factor"});
  const std::string linear = " orthonormal-constraint=1" + layer.PassList("ng-linear-options");
  if (const int64 bottleneck = layer.Size("bottleneck-dim", 0)) {
    x = layer.Apply(".linear", Mapping("Linear", x.dim, bottleneck, linear + update), x);
  }
  const std::string options =
      layer.PassList("ng-affine-options") + update + layer.Pass({"bias-stddev", "l2-regularize"});
  x = layer.Apply(".affine", Affine(x.dim, dim, options), x);

  Operations operations = MakeOperations(layer, dim, 0);
  if (log_stddev) {
    operations["renorm"].options += " add-log-stddev=true";
    ++operations["renorm"].output_dim;
  }
  const bool continuous = layer.Get("dropout-per-dim-continuous", false);
  if (layer.Get("dropout-per-dim", false) || continuous) {
    operations["dropout"].type = "GeneralDropout";
    operations["dropout"].options += Option("continuous", continuous);
  }
  return RunOperations(layer, x, std::move(operations));
}

/// An affine map to each head's key, value, query and scores, and then the operations.
Signal AttentionCompound(Layer &layer) {
  Signal x = layer.Input();
  const int64 heads = layer.Size("num-heads", 1);
  const int64 key = layer.Size("key-dim");
  const int64 value = layer.Size("value-dim");
  const int64 left = layer.Require<int32>("num-left-inputs");
  const int64 right = layer.Require<int32>("num-right-inputs");
  if (left < 0 || right < 0) Fail("num-left-inputs and num-right-inputs must not be negative");
  const int64 frames = left + 1 + right;
  const int64 from = heads * (key + value + key + frames);
  const int64 to = heads * (value + (layer.Get("output-context", true) ? frames : 0));
  layer.Ignore({"dim"});

  const std::string update = layer.Pass({"max-change=0.75"}) + layer.PassList("ng-affine-options") +
                             layer.Pass({"learning-rate-factor", "l2-regularize"});
  x = layer.Apply(".affine", Affine(x.dim, from, update), x);
  std::string options =
      Option("num-heads", heads) +
      layer.Pass({"key-dim", "value-dim", "num-left-inputs", "num-right-inputs", "time-stride",
                  "num-left-inputs-required", "num-right-inputs-required", "output-context"});
  if (layer.Get("key-scale", 0.0) != 0) options += layer.Pass({"key-scale"});
  return RunOperations(layer, x, MakeOperations(layer, from, 0), "attention",
                       {"RestrictedAttention", options, to}, MakeOperations(layer, to, 0));
}

struct Image {
  int64 height = 0;
  int64 filters = 0;

  int64 Dim() const { return height * filters; }
};

Part Convolution(Layer &layer, Image from, Image to, const std::string &options) {
  return {"TimeHeightConvolution",
          Option("height-in", from.height) + Option("num-filters-in", from.filters) +
              Option("height-out", to.height) + Option("num-filters-out", to.filters) + options +
              layer.Pass({"param-stddev", "bias-stddev", "max-change=0.75", "l2-regularize",
                          "use-natural-gradient", "rank-in", "rank-out", "alpha-in", "alpha-out",
                          "num-minibatches-history"}),
          to.Dim()};
}

/// The operations, on an image. One of them is the convolution, unless the type says "noconv".
Signal ImageCompound(Layer &layer) {
  const Signal x = layer.Input();
  const int64 height = layer.Size("height-in");
  const Image from{height, DivideInput(x.dim, height, "height-in")};
  const Image to{layer.Size("height-out", height), layer.TypeHas("conv")
                                                       ? layer.Size("num-filters-out")
                                                       : layer.Size("num-filters-out", 1)};
  const Part convolution =
      Convolution(layer, from, to,
                  layer.Pass({"height-subsample-out", "height-offsets", "time-offsets",
                              "required-time-offsets", "learning-rate-factor"}));
  return RunOperations(layer, x, MakeOperations(layer, from.Dim(), from.filters), "conv",
                       convolution, MakeOperations(layer, to.Dim(), to.filters));
}

/// Rounds of ReLU, BatchNorm and convolution, and a bypass around them. There are two 3 x 3
/// convolutions; or with a bottleneck, a 3 x 3 one between two of 1 x 1.
Signal ResBlock(Layer &layer) {
  const Signal input = layer.Input();
  const int64 height = layer.Size("height");
  const Image whole{height, DivideInput(input.dim, height, "height")};
  if (layer.Size("num-filters", whole.filters) != whole.filters) {
    Fail("num-filters times height must be the input's {} columns", input.dim);
  }
  const int64 bottleneck = layer.Size("num-bottleneck-filters", 0);
  const std::string wide =
      fmt::format(" height-offsets=-{0},0,{0} time-offsets=-{1},0,{1}",
                  layer.Size("height-period", 1), layer.Size("time-period", 1));
  const std::string padding =
      layer.Get("allow-zero-padding", true) ? " required-time-offsets=0" : "";
  layer.Ignore({"self-repair-lower-threshold3"});

  Signal x = input;
  Image image = whole;
  for (int round = 1; round <= (bottleneck > 0 ? 3 : 2); ++round) {
    const std::string block = Option("block-dim", image.filters);
    const double threshold = layer.Get(fmt::format("self-repair-lower-threshold{}", round), 0.05);
    const std::string repair =
        layer.Pass({"self-repair-scale=2e-05"}) + Option("self-repair-lower-threshold", threshold);
    x = layer.Apply(fmt::format(".relu{}", round),
                    SameDim("RectifiedLinear", x.dim, block + repair), x);
    x = layer.Apply(fmt::format(".batchnorm{}", round), SameDim("BatchNorm", x.dim, block), x);
    const Image next = bottleneck > 0 && round < 3 ? Image{height, bottleneck} : whole;
    const std::string reach =
        bottleneck > 0 && round != 2 ? " height-offsets=0 time-offsets=0" : wide;
    x = layer.Apply(fmt::format(".conv{}", round), Convolution(layer, image, next, reach + padding),
                    x);
    image = next;
  }
  const std::string bypass = layer.Choice("bypass-source", {"noop", "input", "relu", "batchnorm"});
  if (bypass == "noop") return layer.Apply(".noop", SameDim("NoOp", x.dim), Sum(input, x));
  return Sum(x, bypass == "input" ? input : layer.Own("." + bypass + "1", x.dim));
}

/// The types that an error message suggests. FindCompound accepts other orders too.
constexpr auto kCompoundTypes = std::to_array<LayerType>({
    {"res-block", ResBlock},
    {"relu-layer", DenseCompound},
    {"sigmoid-layer", DenseCompound},
    {"tanh-layer", DenseCompound},
    {"relu-renorm-layer", DenseCompound},
    {"relu-dropout-layer", DenseCompound},
    {"relu-batchnorm-layer", DenseCompound},
    {"relu-batchnorm-dropout-layer", DenseCompound},
    {"attention-relu-renorm-layer", AttentionCompound},
    {"attention-relu-batchnorm-layer", AttentionCompound},
    {"conv-layer", ImageCompound},
    {"conv-relu-layer", ImageCompound},
    {"conv-relu-dropout-layer", ImageCompound},
    {"conv-relu-batchnorm-layer", ImageCompound},
    {"conv-relu-batchnorm-dropout-layer", ImageCompound},
});

}  // namespace

std::span<const LayerType> CompoundLayers() { return kCompoundTypes; }

decltype(LayerType::expand) FindCompound(std::string_view type) {
  std::vector<std::string_view> words = Split(type, "-");
  if (words.size() < 2 || words.back() != "layer") return nullptr;
  words.pop_back();
  std::erase_if(words,
                [](std::string_view word) { return std::ranges::count(kOperationWords, word); });
  if (words.empty()) return DenseCompound;
  if (words.size() > 1) return nullptr;
  if (words[0] == "conv" || words[0] == "noconv") return ImageCompound;
  return words[0] == "attention" ? AttentionCompound : nullptr;
}

}  // namespace nnetkit::xconfig
