#pragma once

#include <vector>

#include "matrix/features/features.h"

namespace nnetkit {

/// Triangular filters, evenly spaced on the scale mel(f) = 1127 ln(1 + f / 700).
class MelBanks {
 public:
  /// `warp` is the factor of vocal tract length normalisation; 1 is none.
  MelBanks(const MelOptions &options, float sample_rate, int32 fft_size, float warp);

  /// `spectrum` has fft_size / 2 bins or more.
  void Apply(ConstVectorView spectrum, VectorView energies) const;

 private:
  struct Filter {
    int32 first = 0;
    Vector weights;
  };

  std::vector<Filter> filters_;
};

}  // namespace nnetkit
