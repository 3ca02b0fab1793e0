#pragma once

// The semi-orthogonal constraint on a TDNN-F's factors.

#include "cudamatrix/cu-view.h"

namespace nnetkit {

/// One iteration towards M * M^T = s^2 * I, or M^T * M if that is smaller. `scale` is s; if it is
/// negative, s is whatever is nearest.
void MoveTowardsOrthonormal(BaseFloat scale, CuView matrix);

}  // namespace nnetkit
