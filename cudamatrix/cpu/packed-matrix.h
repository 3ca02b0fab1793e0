#pragma once

// Weights laid out for the CPU's micro-kernels.

#include <memory>
#include <vector>

#include "cudamatrix/cu-matrix.h"

namespace nnetkit::cpu {

/// The right-hand side of a product, depth x columns, cut into panels of a few vectors' width so
/// that the micro-kernel reads each from front to back.
class PackedMatrix {
 public:
  struct Panel {
    int32 first_col = 0;
    int32 width = 0;  ///< Whole vectors; the last panel is padded with zeros.
  };

  /// kMany is for a prepared model's weights, which are read again and again.
  enum class Uses { kOne, kMany };

  PackedMatrix() = default;
  /// alpha * b, or its transpose.
  PackedMatrix(CuConstView b, bool transpose, BaseFloat alpha = 1, Uses uses = Uses::kOne,
               int32 most_vectors = INT32_MAX);

  int32 Depth() const { return depth_; }
  const std::vector<Panel> &Panels() const { return panels_; }

  /// Row k of a panel; its later rows follow.
  const BaseFloat *At(const Panel &panel, int32 k) const {
    return values_.get() + int64{panel.first_col} * depth_ + int64{k} * panel.width;
  }

 private:
  int32 depth_ = 0;
  std::vector<Panel> panels_;
  std::shared_ptr<BaseFloat> values_;
};

}  // namespace nnetkit::cpu
