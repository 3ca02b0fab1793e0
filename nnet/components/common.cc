// The checks, random initial values and helpers of the built-in components.

#include "nnet/components/common.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "matrix/io/token-stream.h"

namespace nnetkit {
namespace {

template <class Factors>
int32 CheckedProduct(std::string_view what, const Factors &factors) {
  double product = 1;
  for (const auto factor : factors) product *= static_cast<double>(factor);
  if (product > kMaxDim) Fail("{} would be {:.12g}; the limit is {}", what, product, kMaxDim);
  return static_cast<int32>(product);
}

/// By Box and Muller's method, since std::normal_distribution differs between libraries.
void Draw(Gaussian gaussian, RandomEngine &random, VectorView values) {
  if (gaussian.stddev == 0) return std::fill(values.begin(), values.end(), gaussian.mean);
  for (BaseFloat &value : values) {
    const uint64 bits = random();
    const double u = (static_cast<double>(bits >> 32U) + 1) * 0x1p-32;
    const double angle = 2 * std::numbers::pi * static_cast<uint32>(bits) * 0x1p-32;
    const double normal = std::sqrt(-2 * std::log(u)) * std::cos(angle);
    value = gaussian.mean + gaussian.stddev * static_cast<BaseFloat>(normal);
  }
}

}  // namespace

int32 CheckedDim(std::string_view what, std::span<const int32> factors) {
  return CheckedProduct(what, factors);
}

int32 CheckedDim(std::string_view what, std::initializer_list<int64> factors) {
  return CheckedProduct(what, factors);
}

void CheckSize(int64 rows, int64 cols) {
  if (rows * cols > kMaxParameters) {
    Fail("{} x {} values are too many for a component; the limit is {}", rows, cols,
         kMaxParameters);
  }
}

void CheckDivides(std::string_view part_name, int32 part, std::string_view whole_name,
                  int32 whole) {
  CheckBounds(part_name, part, kPositive);
  if (whole % part != 0) Fail("{} {} does not divide {} {}", part_name, part, whole_name, whole);
}

void CheckLength(std::string_view what, int64 length, int64 expected) {
  if (length != expected) Fail("{} must have {} values, got {}", what, expected, length);
}

int32 RequireDim(ConfigLine &line, std::string_view key) {
  const auto dim = line.Require<int32>(key);
  CheckBounds(key, dim, kPositive);
  return dim;
}

void CheckDimIfGiven(ConfigLine &line, std::string_view key, int32 actual) {
  const int32 given = line.Get<int32>(key).value_or(actual);
  if (given != actual) Fail("{} is {}, but the file makes it {}", key, given, actual);
}

std::optional<Matrix> GetMatrixFile(ConfigLine &line, std::string_view key) {
  const auto name = line.Get<std::string>(key);
  if (!name) return std::nullopt;
  return InContext(key, [&] { return ReadMatrix(*name); });
}

std::optional<Vector> GetVectorFile(ConfigLine &line, std::string_view key) {
  const auto name = line.Get<std::string>(key);
  if (!name) return std::nullopt;
  return InContext(key, [&] { return ReadVector(*name); });
}

Gaussian Gaussian::WithOptions(ConfigLine &line, std::string_view prefix) const {
  const auto get = [&](std::string_view suffix, BaseFloat usual, Bounds bounds) {
    const std::string key = fmt::format("{}-{}", prefix, suffix);
    const BaseFloat value = line.Get<BaseFloat>(key).value_or(usual);
    CheckBounds(key, value, bounds);
    return value;
  };
  return {get("mean", mean, {}), get("stddev", stddev, kNonNegative)};
}

CuMatrix Gaussian::DrawMatrix(int32 rows, int32 cols, RandomEngine &random) const {
  CheckSize(rows, cols);
  Matrix values(rows, cols, Init::kUndefined);
  for (int32 r = 0; r < rows; ++r) Draw(*this, random, values.Row(r));
  return CuMatrix(values.View());
}

CuVector Gaussian::DrawVector(int32 size, RandomEngine &random) const {
  Vector values(size);
  Draw(*this, random, values);
  return CuVector(values);
}

Gaussian ForFanIn(int32 fan_in) { return {0, 1 / std::sqrt(static_cast<BaseFloat>(fan_in))}; }

CuVector FilledVector(int32 size, BaseFloat value) {
  CuVector vector(size);
  cu::Run(cu::Fill{value, vector.View().AsRows()});
  return vector;
}

void CopyScaled(BaseFloat scale, CuConstView from, CuView to) {
  if (scale != 1 || from.data != to.data) cu::Run(cu::Axpby{.alpha = scale, .in = from, .out = to});
}

void AddChannelSums(cu::ChannelLayout layout, CuConstView a, Gradient &gradient) {
  cu::Run(
      cu::ChannelSums{.layout = layout, .a = a, .beta = 1, .sum = RowOf(gradient.value.View())});
}

void AddChannelDots(cu::ChannelLayout layout, CuConstView a, CuConstView b, CuVectorView sums) {
  cu::Run(cu::ChannelSums{.layout = layout, .a = a, .b = b, .beta = 1, .dot = sums});
}

void ShowSamples(const Gradient &gradient, CuConstView a, CuConstView b) {
  if (gradient.observer == nullptr) return;
  CuMatrix samples(a);
  if (!b.Empty()) cu::Run(cu::Multiply{.a = samples, .b = b, .out = samples});
  gradient.observer->Observe(samples.View().Reshaped(gradient.value.NumCols()), {});
}

Vector PerColumn(cu::ChannelLayout layout, ConstVectorView values, int32 dim) {
  Vector columns(dim);
  for (int32 c = 0; c < dim; ++c) columns[c] = values[layout.ChannelOf(c)];
  return columns;
}

ColumnMap UniformColumnMap(int32 dim, BaseFloat scale) { return {Vector(dim, scale), Vector(dim)}; }

ReshapedInput::ReshapedInput(CuConstView matrix, int32 width) : view_(matrix) {
  if (matrix.cols == width) return;
  if (!matrix.IsContiguous()) {
    copy_ = CuMatrix(matrix);
    view_ = copy_;
  }
  view_ = view_.Reshaped(width);
}

}  // namespace nnetkit
