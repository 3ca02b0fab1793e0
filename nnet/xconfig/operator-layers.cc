// Layers for nnetkit's own components. They take the components' options, and work out the sizes.

#include <array>

#include "matrix/text.h"
#include "nnet/limits.h"
#include "nnet/xconfig/layer.h"

namespace nnetkit::xconfig {
namespace {

/// For a component without parameters: makes one, to learn its output's width.
Part Measured(std::string_view type, const std::string &options) {
  ConfigLine line(fmt::format("type={}Component{}", type, options));
  RandomEngine random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp): nothing is drawn.
  return {type, options, NewComponent(line, random)->OutputDim()};
}

/// shape= if it is given, and otherwise a flat row of `dim` columns.
std::string Shape(Layer &layer, int64 dim) {
  const std::string shape = layer.Pass({"shape"});
  return shape.empty() ? Option("dim", dim) : shape;
}

/// The file of starting values, which --ref does without.
std::string StartingMatrix(Layer &layer) {
  const std::string file = layer.Pass({"matrix"});
  return layer.IsRef() ? "" : file;
}

/// By default the columns are laid out as a convolution leaves them.
Signal SpatialBN(Layer &layer) {
  const Signal x = layer.Input();
  const int64 channels = layer.Size("channels", x.dim);
  const std::string options = Option("channels", channels) +
                              Option("spatial-dim", DivideInput(x.dim, channels, "channels")) +
                              layer.Pass({"order=NHWC", "epsilon", "momentum", "test-mode",
                                          "learning-rate-factor", "max-change", "l2-regularize"}) +
                              StartingMatrix(layer);
  return layer.Apply("", {"SpatialBN", options, x.dim}, x);
}

/// op=mean+stddev gives the results of several operations side by side.
Signal Reduce(Layer &layer) {
  const Signal x = layer.Input();
  const auto list = layer.Require<std::string>("op");
  const std::vector<std::string_view> ops = Split(list, "+");
  if (ops.empty()) Fail("op is empty");
  std::vector<Signal> results;
  for (const std::string_view op : ops) {
    const int64 weights = op.ends_with("weighted-sum") ? 1 : 0;
    const Part part = Measured(
        "Reduce", Option("op", op) + Shape(layer, x.dim - weights) + layer.Pass({"axes=time"}));
    results.push_back(layer.Apply(ops.size() == 1 ? "" : fmt::format(".{}", op), part, x));
  }
  return Append(results);
}

Signal Gather(Layer &layer) {
  const Signal x = layer.Input();
  const std::string mode = layer.Choice("mode", {"static", "batch", "table", "ranges", "time"});
  if (mode == "table") {
    const int64 dim = layer.Size("dim");
    const std::string options = " mode=table" + Option("num-indices", x.dim) + Option("dim", dim) +
                                layer.Pass({"num-rows", "param-stddev", "quantize", "max-change",
                                            "learning-rate-factor", "l2-regularize"}) +
                                StartingMatrix(layer);
    return layer.Apply("", {"Gather", options, x.dim * dim}, x);
  }
  // The last columns of the input say what to take from the others.
  int64 data = x.dim;
  if (mode == "batch") data -= layer.Size("num-indices");
  if (mode == "ranges") data -= 2 * std::ssize(layer.Require<std::vector<int32>>("lengths"));
  const std::string options = Option("mode", mode) + Shape(layer, data) +
                              layer.Pass({"axis", "indices", "num-indices", "lengths", "mismatch"});
  return layer.Apply("", Measured("Gather", options), x);
}

/// The maximum of each 2 x 2 of an image: Gather pairs the frames, and Reduce does the rest.
Signal MaxPool(Layer &layer) {
  const Signal x = layer.Input();
  const int64 height = layer.Size("height-in");
  const int64 frames = layer.Size("frames-in");
  if (height % 2 != 0 || frames % 2 != 0 || frames > kMaxTimeOffset) {
    Fail("height-in and frames-in must be even, and at most {}", kMaxTimeOffset);
  }
  const int64 filters = DivideInput(x.dim, height, "height-in");
  std::string evens = " indices=0";
  for (int64 t = 2; t < frames; t += 2) evens += fmt::format(",{}", t);
  const Signal pairs = layer.Apply(".pairs", SameDim("Gather", 2 * x.dim, " mode=time" + evens),
                                   Append({x, IfDefined(Offset(x, 1))}));
  const std::string options = fmt::format(" op=max shape=2,{},2,{} axes=0,2", height / 2, filters);
  return layer.Apply("", {"Reduce", options, x.dim / 2}, pairs);
}

Signal LengthsPad(Layer &layer) {
  const Signal x = layer.Input();
  const std::string options = Option("target-length", layer.Size("target-length")) +
                              layer.Pass({"padding-value", "mode", "side", "overflow"});
  return layer.Apply("", SameDim("LengthsPad", x.dim, options), x);
}

constexpr auto kOperatorTypes = std::to_array<LayerType>({
    {"spatial-bn-layer", SpatialBN},
    {"reduce-layer", Reduce},
    {"gather-layer", Gather},
    {"max-pool-layer", MaxPool},
    {"lengths-pad-layer", LengthsPad},
});

}  // namespace

std::span<const LayerType> OperatorLayers() { return kOperatorTypes; }

}  // namespace nnetkit::xconfig
