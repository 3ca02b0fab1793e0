// Inputs and outputs, layers of one component, and the blocks of a factored TDNN.

#include <array>
#include <cmath>

#include "matrix/log.h"
#include "nnet/xconfig/layer.h"

namespace nnetkit::xconfig {
namespace {

Signal InputLayer(Layer &layer) { return layer.InputNode(layer.Size("dim")); }

Signal EndIn(Layer &layer, const Signal &x) {
  return layer.OutputNode(Offset(x, layer.Get("output-delay", 0)),
                          layer.Choice("objective-type", {"linear", "quadratic"}));
}

Signal OutputNode(Layer &layer) {
  layer.Ignore({"dim"});
  return EndIn(layer, layer.Input());
}

/// An affine map that starts at zero, perhaps after a bottleneck and before a log-softmax.
Signal OutputLayer(Layer &layer) {
  Signal x = layer.Input();
  const int64 dim = layer.Size("dim", x.dim);
  const std::string update = layer.Pass({"learning-rate-factor", "l2-regularize"});
  const double constraint = layer.Get("orthonormal-constraint", 1.0);
  const std::string linear = layer.PassList("ng-linear-options");
  if (constraint <= 0) Fail("orthonormal-constraint must be positive, got {}", constraint);
  if (const int64 bottleneck_dim = layer.Size("bottleneck-dim", 0)) {
    const std::string start = Option("orthonormal-constraint", constraint) +
                              Option("param-stddev", constraint / std::sqrt(x.dim));
    x = layer.Apply(
        ".linear",
        Mapping("Linear", x.dim, bottleneck_dim, start + " max-change=0.75" + linear + update), x);
  }
  const std::string options = layer.PassList("ng-affine-options") + update +
                              layer.Pass({"max-change=1.5", "param-stddev=0", "bias-stddev=0"});
  x = layer.Apply(".affine", Affine(x.dim, dim, options), x);
  if (layer.Get("include-log-softmax", true)) {
    x = layer.Apply(".log-softmax", SameDim("LogSoftmax", dim), x);
  }
  return EndIn(layer, x);
}

Signal MapLayer(Layer &layer, std::string_view type, const std::string &options) {
  const Signal x = layer.Input();
  return layer.Apply("", Mapping(type, x.dim, layer.Size("dim", x.dim), options), x);
}

Signal AffineLayer(Layer &layer) {
  if (layer.Get("learning-rate-factor", 1.0) != 1) {
    Warn("layer {}: as in Kaldi, an affine-layer ignores learning-rate-factor", layer.Name());
  }
  const bool has_stddev = layer.Get("param-stddev", -1.0) >= 0;
  return MapLayer(layer, "NaturalGradientAffine",
                  (has_stddev ? layer.Pass({"param-stddev"}) : "") +
                      layer.Pass({"bias-stddev", "bias-mean", "max-change=0.75", "l2-regularize"}) +
                      layer.PassList("ng-affine-options"));
}

Signal AffineComponent(Layer &layer) {
  return MapLayer(layer, "NaturalGradientAffine",
                  layer.Pass({"orthonormal-constraint", "max-change=0.75", "l2-regularize",
                              "param-stddev", "bias-stddev"}));
}

Signal LinearComponent(Layer &layer) {
  return MapLayer(layer, "Linear",
                  layer.Pass({"orthonormal-constraint", "max-change=0.75", "l2-regularize",
                              "param-stddev", "learning-rate-factor"}));
}

Signal SameDimLayer(Layer &layer, std::string_view type, const std::string &options) {
  const Signal x = layer.Input();
  return layer.Apply("", SameDim(type, x.dim, options), x);
}

Signal BatchNormComponent(Layer &layer) {
  layer.Ignore({"include-in-init"});
  return SameDimLayer(layer, "BatchNorm", layer.Pass({"target-rms"}));
}

Signal RenormComponent(Layer &layer) {
  return SameDimLayer(layer, "Normalize", layer.Pass({"target-rms"}));
}

Signal NoOpComponent(Layer &layer) { return SameDimLayer(layer, "NoOp", ""); }

Signal PerElementComponent(Layer &layer) {
  return SameDimLayer(
      layer, layer.TypeHas("scale") ? "NaturalGradientPerElementScale" : "PerElementOffset",
      layer.Pass({"learning-rate-factor", "max-change=0.75", "l2-regularize", "param-mean",
                  "param-stddev"}));
}

Signal DimRangeComponent(Layer &layer) {
  const Signal x = layer.Input();
  return layer.Columns("", x, layer.Get("dim-offset", 0), layer.Size("dim", x.dim));
}

Signal ReluAndBatchNorm(Layer &layer, std::string_view norm, const Signal &x) {
  const Part relu = SameDim("RectifiedLinear", x.dim, layer.Pass({"self-repair-scale=1e-05"}));
  return layer.Apply(norm, SameDim("BatchNorm", x.dim), layer.Apply(".relu", relu, x));
}

/// A semi-orthogonal bottleneck that looks back, a map from it that looks ahead, and a bypass.
Signal Tdnnf(Layer &layer) {
  const Signal input = layer.Input();
  const int64 dim = layer.Size("dim");
  const int64 bottleneck_dim = layer.Size("bottleneck-dim");
  const std::string update = layer.Pass({"l2-regularize", "max-change=0.75"});
  const int64 stride = layer.Get("time-stride", 1);
  const std::string context =
      layer.Choice("context", {"default", "left-only", "shift-left", "none"});
  const auto taps = [&](int64 other) {
    if (other == 0 || context == "none") return Option("time-offsets", 0);
    return Option("time-offsets",
                  other < 0 ? fmt::format("{},0", other) : fmt::format("0,{}", other));
  };
  const int64 second = context == "default" ? stride : context == "shift-left" ? -stride : 0;
  if (stride < 0) Fail("time-stride must not be negative, got {}", stride);

  const std::string bottleneck = " use-bias=false orthonormal-constraint=-1" + taps(-stride);
  Signal x = layer.Apply(".linear", Mapping("Tdnn", input.dim, bottleneck_dim, update + bottleneck),
                         input);
  x = layer.Apply(".affine", Mapping("Tdnn", bottleneck_dim, dim, update + taps(second)), x);
  x = ReluAndBatchNorm(layer, ".batchnorm", x);
  if (layer.Get("dropout-proportion", -1.0) != -1) {
    const std::string options = layer.Pass({"dropout-proportion"}) + " continuous=true";
    x = layer.Apply(".dropout", SameDim("GeneralDropout", dim, options), x);
  }
  const double bypass = layer.Get("bypass-scale", 0.66);
  if (bypass == 0) return x;
  if (dim != input.dim) {
    Fail("dim={} differs from the input's {} columns, so bypass-scale must be 0", dim, input.dim);
  }
  return layer.Apply(".noop", SameDim("NoOp", dim), Sum(Scale(bypass, input), x));
}

/// Up to big-dim, and down to small-dim through a semi-orthogonal map.
Signal Prefinal(Layer &layer) {
  Signal x = layer.Input();
  const int64 small = layer.Size("small-dim");
  const std::string update = layer.Pass({"l2-regularize", "max-change=0.75"});
  x = layer.Apply(".affine", Affine(x.dim, layer.Size("big-dim"), update), x);
  x = ReluAndBatchNorm(layer, ".batchnorm1", x);
  x = layer.Apply(".linear", Mapping("Linear", x.dim, small, update + " orthonormal-constraint=-1"),
                  x);
  return layer.Apply(".batchnorm2", SameDim("BatchNorm", small), x);
}

constexpr auto kBasicTypes = std::to_array<LayerType>({
    {"input", InputLayer},
    {"output", OutputNode},
    {"output-layer", OutputLayer},
    {"affine-layer", AffineLayer},
    {"affine-component", AffineComponent},
    {"linear-component", LinearComponent},
    {"batchnorm-component", BatchNormComponent},
    {"renorm-component", RenormComponent},
    {"no-op-component", NoOpComponent},
    {"scale-component", PerElementComponent},
    {"offset-component", PerElementComponent},
    {"dim-range-component", DimRangeComponent},
    {"tdnnf-layer", Tdnnf},
    {"prefinal-layer", Prefinal},
});

}  // namespace

std::span<const LayerType> BasicLayers() { return kBasicTypes; }

}  // namespace nnetkit::xconfig
