// Carries each column's mean and variance through a graph, as if the columns were independent
// Gaussians. A BatchNorm's statistics replace the estimate with what training measured.

#include "nnet/compute/layer-inputs.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nnet/components/affine.h"
#include "nnet/components/measures-input.h"

namespace nnetkit {
namespace {

/// With fewer columns to a scale, a product in int8 spends more on scales than it saves.
constexpr int32 kShortestSpan = 16;

/// The default stands for a column of which nothing is known.
struct Column {
  float mean = 0;
  float variance = 1;
  std::optional<float> resting;  ///< Its value whenever the ReLU behind it is off.

  Column Mapped(float scale, float offset) const {
    Column result = {mean * scale + offset, variance * scale * scale};
    if (resting) result.resting = *resting * scale + offset;
    return result;
  }

  Column Rectified() const {
    const double deviation = std::sqrt(variance), z = deviation > 0 ? mean / deviation : 0;
    const double on = std::erfc(-z / std::numbers::sqrt2) / 2;
    const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    const double first = mean * on + deviation * density, second = mean * first + variance * on;
    Column result = {static_cast<float>(first),
                     static_cast<float>(std::fdim(second, first * first))};
    if (z < 3) result.resting = 0;
    return result;
  }
};

using Columns = std::vector<Column>;

/// Positive, whatever the columns are.
float MedianVariance(const Columns &columns) {
  Vector variances;
  for (const Column &column : columns) {
    if (std::isnormal(column.variance)) variances.push_back(column.variance);
  }
  if (variances.empty()) return 1;
  const auto middle = variances.begin() + std::ssize(variances) / 2;
  std::ranges::nth_element(variances, middle);
  return *middle;
}

Columns ColumnsOf(const Expr &expr, int32 dim, const std::vector<Columns> &steps) {
  if (expr.kind == Expr::Kind::kRead) {
    Columns columns(dim);
    const Columns &source = steps[expr.read.step];  // Empty if it comes later in a loop.
    for (int32 c = 0; c < dim && !source.empty(); ++c)
      columns[c] = source[expr.read.col + c].Mapped(expr.read.scale, 0);
    return columns;
  }
  Columns columns = ColumnsOf(expr.args[0], dim, steps);
  for (size_t a = 1; expr.kind == Expr::Kind::kSum && a < expr.args.size(); ++a) {
    const Columns term = ColumnsOf(expr.args[a], dim, steps);
    for (int32 c = 0; c < dim; ++c)
      columns[c] = {columns[c].mean + term[c].mean, columns[c].variance + term[c].variance};
  }
  return columns;
}

Columns ThroughWeights(const WeightedComponent &layer, const Columns &in) {
  const CuMatrix widened = layer.Stored() != nullptr ? layer.Stored()->Widened() : CuMatrix();
  const HostMirror weights(layer.Stored() != nullptr ? widened.View() : layer.Map().weights);
  const Matrix bias = ToHost(layer.Map().bias.AsRows());
  constexpr int32 kAtOnce = 8;  // A loop of a fixed length is vectorized.
  Vector means(in.size()), variances(in.size());
  std::ranges::transform(in, means.begin(), &Column::mean);
  std::ranges::transform(in, variances.begin(), &Column::variance);
  Columns out(weights.View().rows);
  for (int32 r = 0; r < std::ssize(out); ++r) {
    const float *row = weights.View().Row(r);
    float mean[kAtOnce] = {}, variance[kAtOnce] = {};
    const auto add = [&](size_t c, int32 lane) {
      mean[lane] += row[c] * means[c];
      variance[lane] += row[c] * row[c] * variances[c];
    };
    size_t c = 0;
    for (; c + kAtOnce <= in.size(); c += kAtOnce) {
      for (int32 i = 0; i < kAtOnce; ++i) add(c + i, i);
    }
    for (; c < in.size(); ++c) add(c, 0);
    out[r] = {bias.View().Empty() ? 0 : bias.View()(0, r), 0};
    for (int32 i = 0; i < kAtOnce; ++i) out[r].mean += mean[i], out[r].variance += variance[i];
  }
  return out;
}

/// Keeps only the ratios of the deviations.
Columns Rescaled(Columns columns) {
  const float scale = 1 / std::sqrt(MedianVariance(columns));
  for (Column &column : columns) column = column.Mapped(scale, 0);
  return columns;
}

const MeasuresInput *WithStatistics(const Component *component) {
  const auto *measures = dynamic_cast<const MeasuresInput *>(component);
  return measures != nullptr && !component->LacksStats() ? measures : nullptr;
}

Columns OutputOf(const Step &step, Columns in, bool reads_features) {
  const Component *component = step.GetComponent();
  if (step.Is<op::Copy>()) return in;
  if (step.Is<op::Constant>()) return Columns(step.dim, {step.As<op::Constant>()->value, 0});
  if (component == nullptr) return Columns(step.dim);
  const auto *layer = dynamic_cast<const WeightedComponent *>(component);
  if (layer != nullptr && layer->AsLinearMap()) {
    if (!reads_features) return ThroughWeights(*layer, in);
    // The features' means and sizes are unknown, and the bias may be there to cancel them.
    Columns out = Rescaled(ThroughWeights(*layer, Columns(in.size())));
    for (Column &column : out) column.mean = 0;
    return out;
  }
  if (std::ssize(in) != step.dim) return Columns(step.dim);
  if (const MeasuresInput *norm = WithStatistics(component)) {
    const auto [means, variances] = norm->InputMoments();
    for (int32 c = 0; c < step.dim; ++c) in[c] = {means[c], variances[c], in[c].resting};
  }
  if (const std::optional<ColumnMap> map = component->AsColumnMap()) {
    for (int32 c = 0; c < step.dim; ++c) in[c] = in[c].Mapped(map->scale[c], map->offset[c]);
    return in;
  }
  if (component->Type() == "NormalizeComponent") return Rescaled(std::move(in));
  for (Column &column : in) column = component->IsRelu() ? column.Rectified() : Column{};
  return in;
}

/// The sole read of a part, if it has just one.
const Read *SoleRead(const Expr &expr) {
  if (expr.kind == Expr::Kind::kIfDefined) return SoleRead(expr.args[0]);
  return expr.kind == Expr::Kind::kRead ? &expr.read : nullptr;
}

bool ReadSameColumns(const Part &a, const Part &b) {
  const Read *first = SoleRead(a.expr), *second = SoleRead(b.expr);
  return first != nullptr && second != nullptr && a.dim == b.dim && first->step == second->step &&
         first->col == second->col && first->scale == second->scale;
}

int32 NumSpans(const Step &step, const WeightedComponent &layer) {
  if (const std::optional<Convolution> convolution = layer.AsConvolution())
    return convolution->NumTaps();
  int32 count = 1;
  for (size_t p = 1; layer.AsLinearMap() && p < step.parts.size(); ++p)
    count += SharesScale(step.parts[p - 1], step.parts[p], step.dim) ? 0 : 1;
  return count;
}

ExpectedInput Expect(const Step &step, const WeightedComponent &layer, const Columns &in) {
  const int32 cols = layer.Map().weights.cols;
  ExpectedInput expected;
  if (const std::optional<Convolution> convolution = layer.AsConvolution()) {
    expected.tap_dim = cols / convolution->NumTaps();
  } else if (!layer.AsLinearMap()) {
    return expected;
  } else if (std::ranges::all_of(step.parts, [&](const Part &tap) {
               return ReadSameColumns(step.parts[0], tap);
             })) {
    expected.tap_dim = step.parts[0].dim;
  }
  // A unit that was nearly dead in training may wake on other data, and a mean may move.
  const float least_variance = MedianVariance(in) / 10;
  const auto finite = [](float value, float otherwise) {
    return std::isfinite(value) ? value : otherwise;
  };
  for (int32 c = 0; c < cols; ++c) {
    const Column &column = in[expected.tap_dim > 0 ? c % expected.tap_dim : c];
    expected.means.push_back(finite(column.mean, 0));
    expected.centers.push_back(finite(column.resting.value_or(column.mean), 0));
    expected.deviations.push_back(finite(std::sqrt(std::max(column.variance, least_variance)), 1));
  }
  if (expected.tap_dim == cols) expected.tap_dim = 0;
  return expected;
}

}  // namespace

bool SharesScale(const Part &before, const Part &tap, int32 outputs) {
  return ReadSameColumns(before, tap) && outputs >= 2 * tap.dim;
}

void AddLayerInputs(const Graph &graph, bool estimate, LayerInputs &inputs) {
  std::vector<bool> holds_features(graph.steps.size());
  std::vector<Columns> columns(graph.steps.size());
  for (int32 s = 0; s < graph.NumSteps(); ++s) {
    const Step &step = graph.steps[s];
    const Component *component = step.GetComponent();
    const auto *layer = dynamic_cast<const WeightedComponent *>(component);
    bool reads_features = step.Is<op::Features>();
    ForEachRead(step, [&](const Read &read) { reads_features |= holds_features[read.step]; });
    const bool is_composite = component != nullptr && component->Type() == "CompositeComponent";
    const bool is_trained =
        (layer != nullptr || is_composite) && (component->Properties() & kUpdatable) != 0;
    holds_features[s] = reads_features && !is_trained && WithStatistics(component) == nullptr;

    Columns in;
    for (size_t p = 0; estimate && p < step.parts.size(); ++p) {
      const Columns part = ColumnsOf(step.parts[p].expr, step.parts[p].dim, columns);
      in.insert(in.end(), part.begin(), part.end());
    }
    if (layer != nullptr || is_composite) {
      const auto [entry, is_new] = inputs.try_emplace(step.ComponentIndex());
      entry->second.suits_low_precision &= !reads_features;
      if (layer != nullptr) {
        const int32 cols = layer->Map().weights.cols;
        entry->second.suits_low_precision &=
            cols >= kShortestSpan * NumSpans(step, *layer) && cols <= cu::kLongestSpan;
        if (estimate && is_new) entry->second.expected = Expect(step, *layer, in);
      }
    }
    if (estimate) columns[s] = OutputOf(step, std::move(in), reads_features);
  }
}

}  // namespace nnetkit
