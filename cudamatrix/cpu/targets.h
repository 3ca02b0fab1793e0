#pragma once

// Chooses the instruction sets that kernels are compiled for. Include this before any Highway
// header. It leaves AVX-512, AVX2 and a fallback on x86, and NEON on Arm: each further target costs
// compile time, and ours assume vectors of a fixed size.

// The bit after HWY_NEON is NEON without AES, as on the Raspberry Pi. Highway 1.0.3 has no name for
// it.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | (HWY_NEON << 1) | HWY_EMU128 | HWY_SCALAR))

/// Defines Run(const cu::Name &), which calls RunName as compiled for the best target at hand.
#define NNETKIT_DISPATCH(Name) \
  HWY_EXPORT(Run##Name);       \
  void Run(const cu::Name &kernel) { HWY_DYNAMIC_DISPATCH(Run##Name)(kernel); }
