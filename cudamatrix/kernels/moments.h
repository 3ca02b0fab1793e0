#pragma once

// Portable kernels that do the arithmetic on means and variances, between the passes over the data.

#include <cmath>

#include "cudamatrix/cu-view.h"

namespace nnetkit::cu {

/// Moves a mean and a variance towards others. With d = other_mean - mean:  mean += share * d,
///   variance = own_weight * variance + other_weight * other_variance + spread * d^2.
struct MergeMoments {
  CuConstVectorView other_mean;
  CuConstVectorView other_variance;
  double share = 0;
  double own_weight = 0;
  double other_weight = 0;
  double spread = 0;
  CuVectorView mean;
  CuVectorView variance;

  NNETKIT_PORTABLE int32 Rows() const { return 1; }
  NNETKIT_PORTABLE int32 Cols() const { return static_cast<int32>(mean.size); }
  NNETKIT_PORTABLE void operator()(int32, int32 c) const {
    const double difference = double{other_mean[c]} - mean[c];
    mean[c] = static_cast<BaseFloat>(mean[c] + share * difference);
    variance[c] =
        static_cast<BaseFloat>(own_weight * variance[c] + other_weight * other_variance[c] +
                               spread * difference * difference);
  }
};

/// The factor that brings a channel to a deviation of target * gain. An empty `variance` or `gain`
/// stands for ones.
struct NormScaling {
  CuConstVectorView variance;
  BaseFloat epsilon = 0;
  BaseFloat target = 1;
  CuConstVectorView gain;

  NNETKIT_PORTABLE BaseFloat InverseStddev(int32 c) const {
    const BaseFloat value = variance.Empty() ? 1 : variance[c];
    return 1 / sqrtf((value < 0 ? 0 : value) + epsilon);
  }
  NNETKIT_PORTABLE BaseFloat Scale(int32 c) const {
    return target * (gain.Empty() ? 1 : gain[c]) * InverseStddev(c);
  }
};

struct NormScale {
  NormScaling scaling;
  CuVectorView scale;

  NNETKIT_PORTABLE int32 Rows() const { return 1; }
  NNETKIT_PORTABLE int32 Cols() const { return static_cast<int32>(scale.size); }
  NNETKIT_PORTABLE void operator()(int32, int32 c) const { scale[c] = scaling.Scale(c); }
};

/// Adds to the gradients of a norm's gain and bias, from the `sum` and `dot` of ChannelSums.
struct NormGradient {
  NormScaling scaling;
  CuConstVectorView sum;
  CuConstVectorView dot;
  CuVectorView gain_gradient;
  CuVectorView bias_gradient;

  NNETKIT_PORTABLE int32 Rows() const { return 1; }
  NNETKIT_PORTABLE int32 Cols() const { return static_cast<int32>(sum.size); }
  NNETKIT_PORTABLE void operator()(int32, int32 c) const {
    gain_gradient[c] += dot[c] * scaling.target * scaling.InverseStddev(c);
    bias_gradient[c] += sum[c];
  }
};

/// Turns the `sum` and `dot` of ChannelSums, over `count` values, into the `offset` and `slope` of
/// DiffChannelNorm: the parts of the derivative that flow through the mean and through the
/// variance.
struct NormDerivTerms {
  NormScaling scaling;
  BaseFloat count = 1;
  CuVectorView sum_to_offset;
  CuVectorView dot_to_slope;

  NNETKIT_PORTABLE int32 Rows() const { return 1; }
  NNETKIT_PORTABLE int32 Cols() const { return static_cast<int32>(sum_to_offset.size); }
  NNETKIT_PORTABLE void operator()(int32, int32 c) const {
    const BaseFloat factor = -scaling.Scale(c) / count;
    const BaseFloat inverse = scaling.InverseStddev(c);
    sum_to_offset[c] *= factor;
    dot_to_slope[c] = dot_to_slope[c] * inverse * inverse * factor;
  }
};

/// What statistics pooling gives after the mean.
struct SecondMoment {
  bool stddev = false;  ///< sqrt(max(variance, floor)); otherwise the mean square.
  BaseFloat floor = 0;

  NNETKIT_PORTABLE BaseFloat Value(BaseFloat mean, BaseFloat variance) const {
    return stddev ? sqrtf(variance < floor ? floor : variance) : variance + mean * mean;
  }
  /// The derivative of `value` with respect to the variance.
  NNETKIT_PORTABLE BaseFloat Slope(BaseFloat value) const {
    if (!stddev) return 1;
    return value > sqrtf(floor) ? 0.5f / value : 0;
  }
};

/// Replaces each variance by its second moment.
struct FinishMoments {
  SecondMoment second;
  CuConstView mean;
  CuView variance;

  NNETKIT_PORTABLE int32 Rows() const { return mean.rows; }
  NNETKIT_PORTABLE int32 Cols() const { return mean.cols; }
  NNETKIT_PORTABLE void operator()(int32 r, int32 c) const {
    variance(r, c) = second.Value(mean(r, c), variance(r, c));
  }
};

/// Each matrix has two halves. From the value and derivative of (mean, second moment), gives the
/// derivative of (mean, variance), or with `raw` that of (mean, mean square).
struct DiffFinishMoments {
  SecondMoment second;
  bool raw = false;
  CuConstView out_value;
  CuConstView out_deriv;
  CuView in_deriv;

  NNETKIT_PORTABLE int32 Rows() const { return in_deriv.rows; }
  NNETKIT_PORTABLE int32 Cols() const { return in_deriv.cols / 2; }
  NNETKIT_PORTABLE void operator()(int32 r, int32 c) const {
    const int32 c2 = c + Cols();
    const BaseFloat deriv = out_deriv(r, c2) * second.Slope(out_value(r, c2));
    // The mean square is variance + mean^2.
    const int32 sign = (second.stddev ? 0 : 1) - (raw ? 1 : 0);
    in_deriv(r, c) = out_deriv(r, c) + static_cast<BaseFloat>(2 * sign) * out_value(r, c) * deriv;
    in_deriv(r, c2) = deriv;
  }
};

/// From rows of (count, sums), gives `log_counts` copies of log(count), and then the sums over the
/// count. With second.stddev, the latter half of the averages are mean squares, and become
/// deviations.
struct MomentsFromSums {
  SecondMoment second;
  int32 log_counts = 0;
  CuConstView sums;
  CuView out;

  NNETKIT_PORTABLE int32 Rows() const { return out.rows; }
  NNETKIT_PORTABLE int32 Cols() const { return out.cols; }
  NNETKIT_PORTABLE void operator()(int32 r, int32 c) const {
    const double count = sums(r, 0);
    const int32 j = c - log_counts + 1, half = sums.cols / 2;
    if (c < log_counts) {
      out(r, c) = logf(sums(r, 0));
    } else if (second.stddev && j > half) {
      const double mean = sums(r, j - half) / count;
      out(r, c) = second.Value(0, static_cast<BaseFloat>(sums(r, j) / count - mean * mean));
    } else {
      out(r, c) = static_cast<BaseFloat>(sums(r, j) / count);
    }
  }
};

/// The derivative of (count, sums), from those of the log counts and of the sums over the count.
struct DiffMomentsFromSums {
  CuConstView sums;
  CuConstView log_count_deriv;
  CuConstView moment_deriv;
  CuView sums_deriv;

  NNETKIT_PORTABLE int32 Rows() const { return sums.rows; }
  NNETKIT_PORTABLE int32 Cols() const { return sums.cols; }
  NNETKIT_PORTABLE void operator()(int32 r, int32 c) const {
    const BaseFloat count = sums(r, 0);
    BaseFloat deriv = c > 0 ? moment_deriv(r, c - 1) : 0;
    if (c == 0) {
      for (int32 j = 0; j < log_count_deriv.cols; ++j) deriv += log_count_deriv(r, j);
      for (int32 j = 1; j < sums.cols; ++j) deriv -= moment_deriv(r, j - 1) * sums(r, j) / count;
    }
    sums_deriv(r, c) = deriv / count;
  }
};

}  // namespace nnetkit::cu
