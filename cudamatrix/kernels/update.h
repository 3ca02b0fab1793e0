#pragma once

// An optimiser's update of all of a network's parameters, in three kernels whatever their number:
// ProposeChanges, BoundChanges and ApplyChanges. The host need not wait for any of them.

#include <cmath>

#include "cudamatrix/cu-view.h"

namespace nnetkit::cu {

/// Consecutive parameters, and the optimiser's numbers for each.
struct ParameterRun {
  static constexpr int32 kMaxSize = 8192;

  BaseFloat *value = nullptr;
  BaseFloat *gradient = nullptr;
  BaseFloat *mean = nullptr;    ///< Null for kNatural without momentum.
  BaseFloat *square = nullptr;  ///< Only for kAdam.
  int32 size = 0;
  int32 group = 0;
};

/// The parameters of one component.
struct ParameterGroup {
  IndexRange runs;
  BaseFloat rate_factor = 1;
  BaseFloat l2 = 0;
  BaseFloat max_change = 0;  ///< 0 for no bound.
};

enum class UpdateRule { kAdam, kSgd, kNatural };

/// Replaces each gradient by the change that it asks for, and sums each run's squared changes. With
/// r = rate * rate_factor,  g = gradient_scale * gradient,  pull = min(2 r l2 l2_scale, 1) * value:
///
///   kAdam     mean += (1 - momentum) (g - mean),  square += (1 - beta2) (g^2 - square),
///             change = r * unbias * mean / (sqrt(square) + epsilon) - pull
///   kSgd      mean = momentum * mean + g,  change = r * mean - pull
///   kNatural  mean = momentum * mean + r g - pull,  change = (1 - momentum) * mean
struct ProposeChanges {
  UpdateRule rule = UpdateRule::kAdam;
  CuSpan<const ParameterRun> runs;
  CuSpan<const ParameterGroup> groups;
  BaseFloat rate = 0;
  BaseFloat gradient_scale = 1;
  BaseFloat l2_scale = 1;
  BaseFloat momentum = 0;
  BaseFloat beta2 = 0;
  BaseFloat epsilon = 0;
  BaseFloat unbias = 1;
  CuVectorView squares;

  NNETKIT_PORTABLE BaseFloat Rate(const ParameterRun &run) const {
    return rate * groups[run.group].rate_factor;
  }
  NNETKIT_PORTABLE BaseFloat Decay(const ParameterRun &run) const {
    return fminf(2 * Rate(run) * groups[run.group].l2 * l2_scale, 1);
  }

  /// Does the run's parameter i, and returns its change.
  NNETKIT_PORTABLE BaseFloat Propose(const ParameterRun &run, int32 i) const {
    const BaseFloat g = gradient_scale * run.gradient[i];
    const BaseFloat pull = Decay(run) * run.value[i];
    BaseFloat change = Rate(run) * g - pull;
    if (rule == UpdateRule::kAdam) {
      const BaseFloat mean = run.mean[i] += (1 - momentum) * (g - run.mean[i]);
      const BaseFloat square = run.square[i] += (1 - beta2) * (g * g - run.square[i]);
      change = Rate(run) * unbias * mean / (sqrtf(square) + epsilon) - pull;
    } else if (rule == UpdateRule::kSgd) {
      change = Rate(run) * (run.mean[i] = momentum * run.mean[i] + g) - pull;
    } else if (run.mean != nullptr) {
      change = (1 - momentum) * (run.mean[i] = momentum * run.mean[i] + change);
    }
    return run.gradient[i] = change;
  }
};

/// The updates that were skipped, because some change was not finite.
struct FailedSteps {
  int32 count = 0;
  int32 first_step = 0;
  int32 first_group = 0;
};

/// Finds the factor that brings each group's change within its max_change, and then all of them
/// together within `max_total`, unless that is 0. If any change is not finite, all factors are NaN.
struct BoundChanges {
  CuSpan<const ParameterGroup> groups;
  CuConstVectorView squares;
  BaseFloat max_total = 0;
  int32 step = 0;
  CuVectorView factors;
  CuSpan<FailedSteps> failed;  ///< One.

  NNETKIT_PORTABLE int32 Rows() const { return 1; }
  NNETKIT_PORTABLE int32 Cols() const { return 1; }
  NNETKIT_PORTABLE void operator()(int32 /*row*/, int32 /*col*/) const {
    double total = 0;
    for (int32 g = 0; g < groups.size; ++g) {
      double square = 0;
      for (int32 i = groups[g].runs.begin; i < groups[g].runs.end; ++i) square += squares[i];
      if (!(square < HUGE_VAL) && failed[0].count == 0 && total < HUGE_VAL)
        failed[0] = {0, step, g};
      factors[g] = Factor(square, groups[g].max_change);
      total += square * factors[g] * factors[g];
    }
    if (!(total < HUGE_VAL)) ++failed[0].count;
    const BaseFloat common = total < HUGE_VAL ? Factor(total, max_total) : NAN;
    for (int32 g = 0; g < groups.size; ++g) factors[g] *= common;
  }

 private:
  NNETKIT_PORTABLE static BaseFloat Factor(double square, double bound) {
    return bound > 0 && square > bound * bound ? static_cast<BaseFloat>(bound / sqrt(square)) : 1;
  }
};

/// value += scale * factor * change, and the gradient, which held the change, becomes 0. A factor
/// of NaN leaves the value, and clears the running averages.
struct ApplyChanges {
  CuSpan<const ParameterRun> runs;
  CuConstVectorView factors;
  BaseFloat scale = 1;

  NNETKIT_PORTABLE int32 Rows() const { return static_cast<int32>(runs.size); }
  NNETKIT_PORTABLE int32 Cols() const { return ParameterRun::kMaxSize; }
  NNETKIT_PORTABLE void operator()(int32 r, int32 i) const {
    const ParameterRun &run = runs[r];
    if (i >= run.size) return;
    if (const BaseFloat factor = factors[run.group]; factor >= 0) {
      run.value[i] += scale * factor * run.gradient[i];
    } else {
      if (run.mean != nullptr) run.mean[i] = 0;
      if (run.square != nullptr) run.square[i] = 0;
    }
    run.gradient[i] = 0;
  }
};

/// For the Gram matrix P = M M^T, the matrix that moves M towards P = s^2 I:
///   out = I - speed * (P / s^2 - I),
/// which at speed 1/2 is Newton's method. `scale` is s; if it is negative, s is whatever is
/// nearest.
struct OrthonormalStep {
  CuConstView gram;
  CuConstView row_squares;  ///< A column: the sum of the squares of each row of P.
  BaseFloat scale = 0;
  CuView out;

  NNETKIT_PORTABLE int32 Rows() const { return gram.rows; }
  NNETKIT_PORTABLE int32 Cols() const { return 1; }
  NNETKIT_PORTABLE void operator()(int32 r, int32 /*col*/) const {
    BaseFloat trace = 0;
    BaseFloat squares = 0;
    for (int32 i = 0; i < gram.rows; ++i) trace += gram(i, i), squares += row_squares(i, 0);
    // Newton's method diverges for eigenvalues of P far above s^2, so go slower where those are
    // likely.
    const BaseFloat typical = squares > 0 ? squares / trace : 1;
    const bool is_spread = typical * static_cast<BaseFloat>(gram.rows) > 1.1f * trace;
    const BaseFloat target = scale < 0 ? typical : scale * scale;
    const BaseFloat speed = (is_spread ? 0.125f : 0.5f) * fminf(1, target / typical);
    for (int32 c = 0; c < gram.cols; ++c) out(r, c) = -speed / target * gram(r, c);
    out(r, r) += 1 + speed;
  }
};

}  // namespace nnetkit::cu
