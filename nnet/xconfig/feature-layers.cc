// Layers with nothing to train: fixed transforms of features, masks, and statistics.

#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <numbers>

#include "matrix/text.h"
#include "nnet/xconfig/layer.h"

namespace nnetkit::xconfig {
namespace {

/// Refuses too large a matrix or permutation, before a layer computes it.
void CheckTableSize(int64 entries) {
  constexpr int64 kLimit = 1 << 20;
  if (entries > kLimit) Fail("it needs a table of {} values; the limit is {}", entries, kLimit);
}

Signal FixedAffine(Layer &layer) {
  const Signal x = layer.Input();
  const int64 dim = layer.Size("dim", x.dim);
  const auto file = layer.Get<std::string>("affine-transform-file", "");
  layer.Ignore({"delay", "write-init-config"});
  if (layer.IsRef()) return layer.Apply("", Mapping("FixedAffine", x.dim, dim), x);
  if (file.empty()) Fail("option affine-transform-file is missing");
  return layer.ApplyMatrix(file, {}, dim, x);
}

/// From cepstra back to log mel energies: it undoes the lifter, and then the orthonormal DCT-II.
Signal Idct(Layer &layer) {
  constexpr double kPi = std::numbers::pi;
  const Signal x = layer.Input();
  const int64 dim = layer.Size("dim", x.dim);
  const double lifter = layer.Get("cepstral-lifter", 22.0);
  layer.Ignore({"include-in-init"});
  CheckTableSize(dim * x.dim);
  const auto bins = static_cast<int32>(dim);
  Matrix matrix(bins, static_cast<int32>(x.dim) + 1);
  for (int32 k = 0; k < x.dim; ++k) {
    const double lift = lifter == 0 ? 1 : 1 + (lifter / 2 * std::sin(kPi * k / lifter));
    const double scale = std::sqrt((k == 0 ? 1.0 : 2.0) / bins) / lift;
    if (!std::isfinite(scale)) Fail("cepstral-lifter={} cannot be undone", lifter);
    for (int32 bin = 0; bin < bins; ++bin) {
      matrix(bin, k) = static_cast<BaseFloat>(scale * std::cos(kPi * k * (bin + 0.5) / bins));
    }
  }
  const auto file = layer.Get<std::string>("affine-transform-file", "");
  return layer.ApplyMatrix(file, std::move(matrix), dim, x);
}

/// x, x(t+1) - x(t-1) and x(t+2) - 2x + x(t-2), normalised. Kaldi allows one scale of a node in a
/// Sum, hence the copies, and it names them after the input.
Signal Delta(Layer &layer) {
  const Signal x = layer.Input();
  Layer source = layer.Renamed(x.text);
  const Signal once = source.Columns("_copy1", x, 0, x.dim);
  const Signal twice = source.Columns("_copy2", x, 0, x.dim);
  const Signal all = Append({x, Sum(Offset(Scale(-1, once), -1), Offset(x, 1)),
                             Sum(Offset(x, -2), Sum(Offset(x, 2), Scale(-2, twice)))});
  const Signal joined = source.Apply("_2", SameDim("NoOp", all.dim), all);
  return layer.Apply("", SameDim("BatchNorm", all.dim), joined);
}

Signal SpecAugment(Layer &layer) {
  Signal x = layer.Input();
  layer.Ignore({"include-in-init"});
  if (const double bands = layer.Get("freq-max-proportion", 0.5); bands != 0) {
    const std::string options = Option("specaugment-max-proportion", bands);
    x = layer.Apply(".freq-mask", SameDim("GeneralDropout", x.dim, options), x);
  }
  const std::string options =
      Option("zeroed-proportion", layer.Get("time-zeroed-proportion", 0.2)) +
      layer.Pass({"time-mask-max-frames=20"});
  return layer.Apply(".time-mask", SameDim("SpecAugmentTimeMask", x.dim, options), x);
}

/// Two or three images of one height, side by side, become one image with all their filters.
Signal CombineFeatureMaps(Layer &layer) {
  const Signal x = layer.Input();
  const int64 height = layer.Size("height");
  const int64 third = layer.Get("num-filters3", 0) == 0 ? 0 : layer.Size("num-filters3");
  const std::array filters = {layer.Size("num-filters1"), layer.Size("num-filters2"), third};
  const int64 total = filters[0] + filters[1] + filters[2];
  if (total * height != x.dim) {
    Fail("height={} times {} filters is not the input's {} columns", height, total, x.dim);
  }
  CheckTableSize(x.dim);
  std::vector<int64> sources(x.dim);
  int64 column = 0;
  int64 first_filter = 0;
  for (const int64 count : filters) {
    for (int64 i = 0; i < count * height; ++i) {
      sources[(i / count * total) + first_filter + (i % count)] = column++;
    }
    first_filter += count;
  }
  return layer.Apply("", {"Permute", fmt::format(" column-map={}", fmt::join(sources, ",")), x.dim},
                     x);
}

/// Each of `dim` filters' mean over the height.
Signal ChannelAverage(Layer &layer) {
  const Signal x = layer.Input();
  const int64 dim = layer.Size("dim");
  const auto height = static_cast<double>(DivideInput(x.dim, dim, "dim"));
  return layer.Apply("", Mapping("SumBlock", x.dim, dim, Option("scale", 1 / height)), x);
}

/// config=mean+stddev(-99:3:9:99) pools every 3rd frame from t - 99 to t + 99, for every 9th t.
Signal Stats(Layer &layer) {
  const Signal x = layer.Input();
  const auto config = layer.Require<std::string>("config");
  const std::vector<std::string_view> fields = Split(config, "(:)");
  const std::string_view kind = fields.size() == 6 && fields[5].empty() ? fields[0] : "";
  const bool stddev = kind == "mean+stddev" || kind == "mean+stddev+count";
  const bool count = kind == "mean+count" || kind == "mean+stddev+count";
  if (kind != "mean" && !stddev && !count) {
    Fail("config must be mean[+stddev][+count](FIRST:STEP:PERIOD:LAST), got {}", Quoted(config));
  }
  const auto number = [&](int i) -> int64 {
    return InContext("config", [&] { return Parse<int32>(fields[i]); });
  };
  const int64 moments = x.dim * (stddev ? 2 : 1);
  const int64 dim = moments + (count ? 1 : 0);
  if (layer.Size("dim", dim) != dim) Fail("dim must be {} for this config, or left out", dim);

  const std::string window = fmt::format("-{}-{}", -number(1), number(4));
  const Part sums{"StatisticsExtraction",
                  Option("input-dim", x.dim) + Option("input-period", number(2)) +
                      Option("output-period", number(3)) + Option("include-variance", stddev),
                  moments + 1};
  const Part pool{"StatisticsPooling",
                  Option("input-dim", moments + 1) + Option("input-period", number(3)) +
                      Option("left-context", -number(1)) + Option("right-context", number(4)) +
                      Option("num-log-count-features", count ? 1 : 0) +
                      Option("output-stddevs", stddev),
                  dim};
  const Signal y =
      layer.Apply("-pooling" + window, pool, layer.Apply("-extraction" + window, sums, x));
  return {fmt::format("Round({}, {})", y.text, number(3)), dim};
}

constexpr auto kFeatureTypes = std::to_array<LayerType>({
    {"fixed-affine-layer", FixedAffine},
    {"idct-layer", Idct},
    {"delta-layer", Delta},
    {"spec-augment-layer", SpecAugment},
    {"combine-feature-maps-layer", CombineFeatureMaps},
    {"channel-average-layer", ChannelAverage},
    {"stats-layer", Stats},
});

}  // namespace

std::span<const LayerType> FeatureLayers() { return kFeatureTypes; }

}  // namespace nnetkit::xconfig
