#pragma once

// The shape of a row, for the components that take axes.

#include <vector>

#include "nnet/components/common.h"

namespace nnetkit {

/// A row seen as a row-major tensor: the options `shape=LIST` and `dim=D`.
class RowShape {
 public:
  RowShape() = default;
  explicit RowShape(int32 dim) : sizes_{dim} {}

  void ListFields(Fields &fields) {
    int32 dim = 0;
    const bool has_dim = fields.Alias("dim", "", &dim, kPositive);
    const bool has_shape = fields.Optional("shape", "<Shape>", &sizes_, kPositive);
    if (has_dim && has_shape) Fail("give either dim or shape, not both");
    if (has_dim) sizes_ = {dim};
  }

  /// The number of columns. Refuses a shape that is missing or too large.
  int32 CheckedSize() const {
    if (sizes_.empty()) Fail("option dim or shape is missing");
    return CheckedDim("the product of shape", sizes_);
  }

  /// Counts a negative axis from the end.
  int32 CheckedAxis(int32 axis) const {
    const auto count = static_cast<int32>(sizes_.size());
    if (axis < -count || axis >= count)
      Fail("axis {} is out of range for a shape of {} axes", axis, count);
    return axis < 0 ? axis + count : axis;
  }

  std::span<const int32> Sizes() const { return sizes_; }

 private:
  std::vector<int32> sizes_;
};

}  // namespace nnetkit
