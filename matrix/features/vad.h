#pragma once

// Voice activity detection by energy, and the last steps of an utterance's features.

#include <vector>

#include "matrix/features/cmvn.h"

namespace nnetkit {

/// The numbers of the voiced frames. `features` are not yet normalised.
std::vector<int32> VoicedFrames(ConstMatrixView features, const VadOptions &options);

/// Normalises with the statistics of all frames, and then keeps the voiced ones, as far as
/// `options` ask for either. `speaker` serves CmvnScope::kSpeaker.
Matrix NormalizeAndSelect(Matrix features, const FeatureOptions &options,
                          const CmvnStats &speaker = {});

}  // namespace nnetkit
