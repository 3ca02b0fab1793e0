#pragma once

// Copies of a recording as from other voices, microphones and rooms. A network that learns from
// these, and not from one voice alone, keeps what it knew of other speakers.

#include "nnet/component.h"

namespace nnetkit {

/// Copy `copy` of `count` is played at this speed, from 0.85 to 1.15, which moves its pitch and
/// formants too. It is in whole hundredths, so that the resampler's table stays small.
float PerturbedSpeed(int32 copy, int32 count);

/// `samples` through a random short filter, at from half to twice their amplitude. Half the time,
/// noise of a random colour is added, from 10 to 30 dB below them.
Vector PerturbChannel(ConstVectorView samples, RandomEngine &random);

}  // namespace nnetkit
