#pragma once

// Which instructions multiply narrow numbers. Each takes 32-bit words, of four 8-bit codes or two
// bfloat16s, and adds a word's products to one 32-bit sum.

#include <string_view>
#include <vector>

#include "cudamatrix/active-device.h"

namespace nnetkit::cpu {

enum class Dot { kPortableInt8, kPairs, kVnni, kNeon, kPortableBf16, kBf16 };

constexpr bool IsInt8(Dot dot) { return dot < Dot::kPortableBf16; }
std::string_view NameOf(Dot dot);

/// Those that this processor can run in that precision, the fastest first. The last is portable.
std::vector<Dot> OfferedDots(Precision precision);

/// The one that NNETKIT_DOT_PRODUCT names, or else the fastest.
Dot ChosenDot(Precision precision);

/// Whether that one beats float32, or was asked for by name.
bool IsWorthUsing(Precision precision);

}  // namespace nnetkit::cpu
