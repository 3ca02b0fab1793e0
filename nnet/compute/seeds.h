#pragma once

// Seeds derived from other seeds, so that randomness needs no state to be stored or shared.

#include <string_view>

#include "cudamatrix/kernels/masks.h"

namespace nnetkit {

inline uint64 MixSeeds(uint64 a, uint64 b) {
  return cu::RandomBits(a * 0xd1342543de82ef95U, static_cast<int64>(b));
}

inline uint64 SeedOf(std::string_view name) {
  uint64 seed = 0;
  for (const char c : name) seed = MixSeeds(seed, static_cast<uint8>(c));
  return seed;
}

}  // namespace nnetkit
