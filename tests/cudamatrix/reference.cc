#include "tests/cudamatrix/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace nnetkit::test {
namespace {

using Values = std::vector<double>;
using cu::ReduceOp;

/// out(r, c) = f(r, c) + beta * out(r, c). Nothing is stored before all is computed.
template <class F>
void Set(CuView out, const F &f, double beta = 0) {
  Values values;
  for (int32 r = 0; r < out.rows; ++r) {
    for (int32 c = 0; c < out.cols; ++c)
      values.push_back(f(r, c) + (beta == 0 ? 0 : beta * out(r, c)));
  }
  for (int64 i = 0; i < out.Size(); ++i)
    out(i / out.cols, i % out.cols) = static_cast<float>(values[i]);
}

template <class F>
double Sum(int64 begin, int64 end, const F &f) {
  double sum = 0;
  for (int64 i = begin; i < end; ++i) sum += f(static_cast<int32>(i));
  return sum;
}

template <class F>
double Sum(const Values &values, const F &f) {
  return Sum(0, std::ssize(values), [&](int32 i) { return f(values[i]); });
}

double Mean(const Values &x) {
  return x.empty() ? 0 : std::accumulate(x.begin(), x.end(), 0.0) / static_cast<double>(x.size());
}

double Variance(Values x) {
  const double mean = Mean(x);
  for (double &v : x) v = (v - mean) * (v - mean);
  return Mean(x);
}

double Extreme(const Values &x, bool max) {
  if (std::ranges::any_of(x, [](double v) { return std::isnan(v); })) return NAN;
  return max ? std::ranges::max(x) : std::ranges::min(x);
}

double LogSumExp(const Values &x) {
  const double max = Extreme(x, true);
  return std::isinf(max) ? max
                         : max + std::log(Sum(x, [&](double v) { return std::exp(v - max); }));
}

Values Column(CuConstView x, IndexRange rows, int32 c) {
  Values values;
  for (int32 r = rows.begin; r < rows.end; ++r) values.push_back(x(r, c));
  return values;
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Or(CuConstVectorView values, int32 i, double otherwise) {
  return values.Empty() ? otherwise : values[i];
}
double At(const MappedRows &x, int32 r, int32 c) { return x.Row(r) == nullptr ? 0 : x.Row(r)[c]; }

template <cu::Portable K>
void Reference(const K &k) {
  for (int32 r = 0; r < k.Rows(); ++r) {
    for (int32 c = 0; c < k.Cols(); ++c) k(r, c);
  }
}

void Reference(const cu::MatMul &k) {
  Set(
      k.out,
      [&](int32 r, int32 c) {
        return k.alpha * Sum(0, k.transpose_a ? k.a.rows : k.a.cols, [&](int32 i) {
                 return double{k.transpose_a ? k.a(i, r) : k.a(r, i)} *
                        (k.transpose_b ? k.b(c, i) : k.b(i, c));
               });
      },
      k.beta);
}

void Reference(const cu::Product &k) {
  const cu::Epilogue &e = k.epilogue;
  Set(k.out, [&](int32 r, int32 c) {
    double x = Or(e.bias, c, 0);
    for (int32 first = 0; const MappedRows &tap : k.taps) {
      x +=
          Sum(0, tap.matrix.cols, [&](int32 i) { return At(tap, r, i) * k.weights(c, first + i); });
      first += tap.matrix.cols;
    }
    x = (e.relu ? std::max(x, 0.0) : x) * Or(e.scale, c, 1) + Or(e.offset, c, 0);
    return e.addend.matrix.Empty() ? x : x + e.addend_scale * At(e.addend, r, c);
  });
}

void Reference(const cu::Fill &k) {
  Set(k.out, [&](int32, int32) { return k.value; });
}

void Reference(const cu::Axpby &k) {
  Set(
      k.out, [&](int32 r, int32 c) { return k.alpha * k.in(r, c); }, k.beta);
}

void Reference(const cu::Multiply &k) {
  Set(
      k.out, [&](int32 r, int32 c) { return k.a(r, c) * k.b(r, c % k.b.cols); }, k.beta);
}

void Reference(const cu::Activate &k) {
  Set(k.out, [&](int32 r, int32 c) {
    const double x = k.in(r, c);
    const double results[] = {std::max(x, 0.0), Sigmoid(x), std::tanh(x), std::exp(x)};
    return results[static_cast<int>(k.function)];
  });
}

void Reference(const cu::DiffActivate &k) {
  Set(k.in_deriv, [&](int32 r, int32 c) {
    const double y = k.out_value(r, c);
    const double slopes[] = {y > 0 ? 1.0 : 0.0, y * (1 - y), 1 - y * y, y};
    return k.out_deriv(r, c) * slopes[static_cast<int>(k.function)];
  });
}

void Reference(const cu::Softmax &k) {
  for (int32 r = 0; r < k.in.rows && k.in.cols > 0; ++r) {
    const double norm = LogSumExp(Values(k.in.Row(r), k.in.Row(r) + k.in.cols));
    Set(k.out.RowRange(r, 1),
        [&](int32, int32 c) { return k.log ? k.in(r, c) - norm : std::exp(k.in(r, c) - norm); });
  }
}

void Reference(const cu::DiffSoftmax &k) {
  for (int32 r = 0; r < k.in_deriv.rows; ++r) {
    const float *y = k.out_value.Row(r);
    const float *dy = k.out_deriv.Row(r);
    const double sum =
        Sum(0, k.in_deriv.cols, [&](int32 c) { return double{dy[c]} * (k.log ? 1 : y[c]); });
    Set(k.in_deriv.RowRange(r, 1), [&](int32, int32 c) {
      return k.log ? dy[c] - std::exp(y[c]) * sum : y[c] * (dy[c] - sum);
    });
  }
}

/// Calls body(x, the block's place in the input and in the output, s, whether s is at its floor).
template <class Body>
void ForBlocks(const cu::NormalizeOptions &options, CuConstView in, const Body &body) {
  const int32 dim = options.block_dim;
  for (int32 r = 0; r < in.rows; ++r) {
    for (int32 block = 0; block < in.cols / dim; ++block) {
      const Values x(&in(r, int64{block} * dim), &in(r, int64{block} * dim) + dim);
      const double s2 =
          Sum(x, [](double v) { return v * v; }) / dim / std::pow(options.target_rms, 2);
      body(x, r, block, std::sqrt(std::max(s2, 0x1p-66)), s2 < 0x1p-66);
    }
  }
}

template <class View>
View BlockOf(View matrix, int32 r, int32 block, int32 dim) {
  return matrix.RowRange(r, 1).ColRange(block * dim, dim);
}

void Reference(const cu::Normalize &k) {
  ForBlocks(k.options, k.in, [&](const Values &x, int32 r, int32 block, double s, bool) {
    Set(BlockOf(k.out, r, block, k.options.OutputBlockDim()), [&](int32, int32 c) {
      return c < k.options.block_dim ? x[c] / s : std::log(s * k.options.target_rms);
    });
  });
}

void Reference(const cu::DiffNormalize &k) {
  const int32 dim = k.options.block_dim;
  ForBlocks(k.options, k.in_value,
            [&](const Values &x, int32 r, int32 block, double s, bool floored) {
              const float *dy = BlockOf(k.out_deriv, r, block, k.options.OutputBlockDim()).data;
              const double ds = (k.options.add_log_stddev ? dy[dim] / s : 0) -
                                Sum(0, dim, [&](int32 c) { return dy[c] * x[c]; }) / (s * s);
              Set(BlockOf(k.in_deriv, r, block, dim), [&](int32, int32 c) {
                return dy[c] / s +
                       (floored ? 0 : ds * x[c] / (s * dim * std::pow(k.options.target_rms, 2)));
              });
            });
}

void Reference(const cu::RowDots &k) {
  Set(
      k.out,
      [&](int32 r, int32) {
        return k.alpha * Sum(0, k.a.cols, [&](int32 c) { return double{k.a(r, c)} * k.b(r, c); });
      },
      k.beta);
}

/// f(r, c) for all the elements of each channel.
template <class F>
std::vector<Values> ByChannel(cu::ChannelLayout layout, CuConstView x, const F &f) {
  std::vector<Values> values(layout.channels);
  for (int32 r = 0; r < x.rows; ++r) {
    for (int32 c = 0; c < x.cols; ++c) values[layout.ChannelOf(c)].push_back(f(r, c));
  }
  return values;
}

void Reference(const cu::ChannelMoments &k) {
  const auto values = ByChannel(k.layout, k.in, k.in);
  Set(k.mean.AsRows(), [&](int32, int32 c) { return Mean(values[c]); });
  Set(k.variance.AsRows(), [&](int32, int32 c) { return Variance(values[c]); });
}

void Reference(const cu::ChannelAffine &k) {
  Set(k.out, [&](int32 r, int32 c) {
    const int32 i = k.layout.ChannelOf(c);
    return (k.in(r, c) - Or(k.center, i, 0)) * Or(k.scale, i, 1) + Or(k.offset, i, 0);
  });
}

void Reference(const cu::ChannelSums &k) {
  const auto set = [&](CuVectorView out, const auto &f) {
    if (out.Empty()) return;
    const auto values = ByChannel(k.layout, k.a, f);
    Set(
        out.AsRows(), [&](int32, int32 c) { return Sum(values[c], std::identity()); }, k.beta);
  };
  set(k.sum, k.a);
  set(k.dot, [&](int32 r, int32 c) {
    return k.a(r, c) * (k.b(r, c) - Or(k.center, k.layout.ChannelOf(c), 0));
  });
}

void Reference(const cu::DiffChannelNorm &k) {
  Set(k.in_deriv, [&](int32 r, int32 c) {
    const int32 i = k.layout.ChannelOf(c);
    return k.out_deriv(r, c) * Or(k.scale, i, 1) +
           (k.value(r, c) - Or(k.center, i, 0)) * Or(k.slope, i, 0) + Or(k.offset, i, 0);
  });
}

void Reference(const cu::CopyRows &k) {
  Set(
      k.out, [&](int32 r, int32 c) { return k.alpha * At(k.in, r, c); }, k.beta);
}

template <class F>
double Mix(const cu::SparseLines &lines, int32 i, const F &source) {
  return Sum(lines.starts[i], lines.starts[i + 1],
             [&](int32 j) { return Or(lines.weights, j, 1) * source(lines.sources[j]); });
}

void Reference(const cu::MixRows &k) {
  for (int32 i = 0; i < k.lines.NumLines(); ++i) {
    Set(
        k.out.RowRange(k.targets.Empty() ? i : k.targets[i], 1),
        [&](int32, int32 c) {
          return k.alpha * Mix(k.lines, i, [&](int32 r) { return k.in(r, c); });
        },
        k.beta);
  }
}

void Reference(const cu::MixColumns &k) {
  Set(k.out,
      [&](int32 r, int32 i) { return Mix(k.lines, i, [&](int32 c) { return k.in(r, c); }); });
}

/// The input column of output column c, or -1.
int32 SourceOf(const cu::AxisIndices &axis, int32 r, int32 c) {
  const int32 index = axis.indices(r, c / axis.inner % axis.indices.cols);
  return index < 0 ? -1
                   : (c / axis.inner / axis.indices.cols * axis.size + index) * axis.inner +
                         c % axis.inner;
}

void Reference(const cu::GatherAxis &k) {
  Set(k.out, [&](int32 r, int32 c) {
    return SourceOf(k.axis, r, c) < 0 ? 0 : k.in(r, SourceOf(k.axis, r, c));
  });
}

void Reference(const cu::ScatterAxis &k) {
  Set(k.in_deriv, [&](int32 r, int32 source) {
    return Sum(0, k.out_deriv.cols,
               [&](int32 c) { return SourceOf(k.axis, r, c) == source ? k.out_deriv(r, c) : 0; });
  });
}

void Reference(const cu::GatherQuantizedRows &k) {
  Set(k.out, [&](int32 r, int32 c) {
    float tail[2];
    std::memcpy(tail, &k.table(k.rows[r], k.out.cols), sizeof tail);
    return k.table(k.rows[r], c) * double{tail[0]} + tail[1];
  });
}

/// The input columns of each output column, found by counting through the axes.
std::vector<std::vector<int32>> ColumnsOf(const cu::ReduceShape &shape) {
  std::vector<std::vector<int32>> groups{{0}};
  for (int32 axis = 0; axis < shape.num_axes; ++axis) {
    std::vector<std::vector<int32>> next;
    for (const auto &group : groups) {
      for (int32 i = 0; i < shape.sizes[axis]; ++i) {
        if (i == 0 || !shape.IsReduced(axis)) next.emplace_back();
        for (const int32 col : group) next.back().push_back(col * shape.sizes[axis] + i);
      }
    }
    groups = next;
  }
  return groups;
}

Values Gathered(CuConstView in, IndexRange rows, const std::vector<int32> &cols) {
  Values x;
  for (int32 r = rows.begin; r < rows.end; ++r) {
    for (const int32 c : cols) x.push_back(in(r, c));
  }
  return x;
}

Values Weights(ReduceOp op, CuConstView in, IndexRange rows) {
  Values weights = Column(in, rows, in.cols - 1);
  if (op != ReduceOp::kSoftmaxWeightedSum || weights.empty()) return weights;
  const double norm = LogSumExp(weights);
  for (double &weight : weights) weight = std::exp(weight - norm);
  return weights;
}

void Reference(const cu::Reduce &k) {
  const auto columns = ColumnsOf(k.shape);
  Set(k.out, [&](int32 i, int32 c) {
    const IndexRange rows = cu::RangeOf(k.ranges, i);
    const Values x = Gathered(k.in, rows, columns[c]);
    if (x.empty()) return 0.0;
    switch (k.op) {
      case ReduceOp::kSum:
        return Sum(x, std::identity());
      case ReduceOp::kMean:
        return Mean(x);
      case ReduceOp::kMax:
      case ReduceOp::kMin:
        return Extreme(x, k.op == ReduceOp::kMax);
      case ReduceOp::kL1:
        return Sum(x, [](double v) { return std::abs(v); });
      case ReduceOp::kL2:
        return std::sqrt(Sum(x, [](double v) { return v * v; }));
      case ReduceOp::kStddev:
        return std::sqrt(Variance(x));
      case ReduceOp::kLogSumExp:
        return LogSumExp(x);
      default:
        return std::inner_product(x.begin(), x.end(), Weights(k.op, k.in, rows).begin(), 0.0);
    }
  });
}

/// dy/dx, where y is the reduction of `count` values with this mean.
double Slope(ReduceOp op, double x, double y, double count, double mean) {
  switch (op) {
    case ReduceOp::kMax:
    case ReduceOp::kMin:
      return x == y ? 1 : 0;
    case ReduceOp::kL1:
      return x == 0 ? 0 : std::copysign(1, x);
    case ReduceOp::kL2:
      return y < 1e-12 ? 1 : x / y;
    case ReduceOp::kStddev:
      return y == 0 ? 0 : (x - mean) / (count * y);
    default:
      return y == -HUGE_VAL ? 0 : std::exp(x - y);
  }
}

void DiffWeighted(const cu::DiffReduce &k, int32 i, IndexRange rows) {
  const Values weights = Weights(k.op, k.in_value, rows);
  const int32 dim = k.out_deriv.cols;
  Set(k.in_deriv.RowRange(rows.begin, rows.Size()), [&](int32 t, int32 c) {
    if (c < dim) return weights[t] * k.out_deriv(i, c);
    return Sum(0, dim, [&](int32 j) {
      const double x = k.in_value(rows.begin + t, j);
      return k.out_deriv(i, j) *
             (k.op == ReduceOp::kWeightedSum ? x : weights[t] * (x - k.out_value(i, j)));
    });
  });
}

void Reference(const cu::DiffReduce &k) {
  const auto columns = ColumnsOf(k.shape);
  const bool linear = k.op == ReduceOp::kSum || k.op == ReduceOp::kMean;
  for (int32 i = 0; i < k.out_deriv.rows; ++i) {
    const IndexRange rows = cu::RangeOf(k.ranges, i);
    if (cu::IsWeighted(k.op)) {
      DiffWeighted(k, i, rows);
      continue;
    }
    for (int32 c = 0; c < k.out_deriv.cols; ++c) {
      const double count = rows.Size() * static_cast<double>(columns[c].size());
      const double mean = linear ? 0 : Mean(Gathered(k.in_value, rows, columns[c]));
      for (int32 r = rows.begin; r < rows.end; ++r) {
        for (const int32 col : columns[c]) {
          const double slope = k.op == ReduceOp::kSum    ? 1
                               : k.op == ReduceOp::kMean ? 1 / count
                                                         : Slope(k.op, k.in_value(r, col),
                                                                 k.out_value(i, c), count, mean);
          k.in_deriv(r, col) = static_cast<float>(slope * k.out_deriv(i, c));
        }
      }
    }
  }
}

void Reference(const cu::RangeMoments &k) {
  Set(k.mean, [&](int32 i, int32 c) { return Mean(Column(k.in, k.ranges[i], c)); });
  Set(k.variance, [&](int32 i, int32 c) { return Variance(Column(k.in, k.ranges[i], c)); });
}

void Reference(const cu::DiffRangeMoments &k) {
  Set(k.in_deriv, [&](int32 r, int32 c) {
    return Sum(k.covers[r].begin, k.covers[r].end, [&](int32 i) {
      return (k.mean_deriv(i, c) +
              2.0 * k.variance_deriv(i, c) * (k.in_value(r, c) - k.mean(i, c))) /
             k.ranges[i].Size();
    });
  });
}

/// A cell's two outputs, with `nudge` added to its input in block `nudged`.
std::pair<double, double> Lstm(CuConstView w, CuConstView in, int32 r, int32 cell,
                               int32 nudged = -1, double nudge = 0) {
  const auto x = [&](int32 block) {
    return in(r, block * w.cols + cell) + (block == nudged ? nudge : 0);
  };
  const auto mask = [&](int32 n) { return in.cols > 5 * w.cols ? in(r, 5 * w.cols + n) : 1; };
  const double i = Sigmoid(x(0) + w(0, cell) * x(4));
  const double f = Sigmoid(x(1) + w(1, cell) * x(4));
  const double c = mask(1) * f * x(4) + mask(0) * i * std::tanh(x(2));
  return {c, mask(2) * Sigmoid(x(3) + w(2, cell) * c) * std::tanh(c)};
}

void Reference(const cu::LstmCell &k) {
  Set(k.out, [&](int32 r, int32 col) {
    const auto [c, m] = Lstm(k.peepholes, k.in, r, col % k.peepholes.cols);
    return col < k.peepholes.cols ? c : m;
  });
}

/// By central differences, so that the kernels' algebra is checked too.
void Reference(const cu::DiffLstmCell &k) {
  constexpr double kStep = 1e-5;
  const int32 cells = k.peepholes.cols;
  Set(k.in_deriv, [&](int32 r, int32 col) {
    const auto objective = [&](double nudge) {
      const auto [c, m] = Lstm(k.peepholes, k.in_value, r, col % cells, col / cells, nudge);
      return c * k.out_deriv(r, col % cells) + m * k.out_deriv(r, cells + col % cells);
    };
    return col >= 5 * cells ? 0 : (objective(kStep) - objective(-kStep)) / (2 * kStep);
  });
}

void Reference(const cu::ProposeChanges &k) {
  for (int64 r = 0; r < k.runs.size; ++r) {
    k.squares[r] = static_cast<float>(
        Sum(0, k.runs[r].size, [&](int32 i) { return std::pow(k.Propose(k.runs[r], i), 2); }));
  }
}

/// The recursions have a plainer one, in tests/nnet/chain/paths-test.cc: a list of all paths.
void Reference(const cu::SweepTrellis &) { throw std::logic_error("no reference"); }
void Reference(const cu::SumLeakyHmm &) { throw std::logic_error("no reference"); }

}  // namespace

void RunReference(const cu::Kernel &kernel) {
  std::visit([](const auto &k) { Reference(k); }, kernel);
}

}  // namespace nnetkit::test
