#pragma once

// Which instructions multiply numbers of 8 or 16 bits. Each takes 32-bit words, of four 8-bit codes
// or two numbers of 16 bits, and adds a word's products to one 32-bit sum.

#include <optional>
#include <string_view>
#include <vector>

#include "cudamatrix/active-device.h"

namespace nnetkit::cpu {

enum class Dot {
  kPortableInt8,
  kPairs,
  kVnni,
  kNeon,
  kAmxInt8,
  /// Codes of 16 bits, by vpmaddwd or by VNNI: for the layers that 8 bits do not suit.
  kInt16,
  kVnniInt16,
  kPortableBf16,
  kBf16,
  kAmxBf16,
  /// Good to 16 bits. Each number is a bfloat16 plus a small rest, which is one too, and
  /// (x + x') * (w + w')  is taken as  x * w + x * w' + x' * w.
  kAmxSplit
};

constexpr bool IsInt8(Dot dot) { return dot < Dot::kInt16; }
constexpr bool IsInt16(Dot dot) { return dot == Dot::kInt16 || dot == Dot::kVnniInt16; }
constexpr bool IsBf16(Dot dot) { return dot >= Dot::kPortableBf16; }
constexpr bool IsAmx(Dot dot) { return dot == Dot::kAmxInt8 || dot >= Dot::kAmxBf16; }
std::string_view NameOf(Dot dot);

/// The instructions that this processor offers for `precision`, the fastest first. The last is
/// portable.
std::vector<Dot> OfferedDots(Precision precision);

/// The instruction that NNETKIT_DOT_PRODUCT names, or else the fastest.
Dot ChosenDot(Precision precision);

/// The instruction of about 16 bits that goes with `dot`, if one is faster than float32.
std::optional<Dot> FinerDot(Dot dot);

/// Whether ChosenDot(precision) beats float32, or was asked for by name.
bool IsWorthUsing(Precision precision);

}  // namespace nnetkit::cpu
