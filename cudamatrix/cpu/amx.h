#pragma once

// Intel's AMX: eight registers, each of 16 rows of 16 words, and the product of two of them. The
// instructions are written as assembly, so that no function has to be compiled again for them.

#include "cudamatrix/cpu/dot-products.h"

namespace nnetkit::cpu {

/// The rows of a register, and the words in each.
inline constexpr int32 kAmxSide = 16;

/// In words, from one row of input to the next. It is an odd number of cache lines, so that a
/// register's rows do not compete for one place in the cache.
inline int32 AmxStride(int32 words) { return (words / kAmxSide | 1) * kAmxSide; }

#ifdef __x86_64__

/// The calling thread has the registers while this lives.
class AmxRegisters {
 public:
  AmxRegisters() {
    struct alignas(64) Shapes {
      uint8_t palette = 1, reserved[15] = {};
      uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Shapes kShapes;
    asm volatile("ldtilecfg %0" : : "m"(kShapes));
  }
  AmxRegisters(const AmxRegisters &) = delete;
  AmxRegisters &operator=(const AmxRegisters &) = delete;
  ~AmxRegisters() { asm volatile("tilerelease"); }

  template <int32 kTo>
  static void Zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTo));
  }

  /// Strides are in words.
  template <int32 kTo>
  static void Load(const void *from, int64 stride) {
    asm volatile("tileloadd (%1,%2,4), %%tmm%c0" : : "i"(kTo), "r"(from), "r"(stride) : "memory");
  }

  /// For what is not read again soon, and should not crowd the first-level cache.
  template <int32 kTo>
  static void LoadOnce(const void *from, int64 stride) {
    asm volatile("tileloaddt1 (%1,%2,4), %%tmm%c0" : : "i"(kTo), "r"(from), "r"(stride) : "memory");
  }

  template <int32 kFrom>
  static void Store(void *to, int64 stride) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,4)" : : "i"(kFrom), "r"(to), "r"(stride) : "memory");
  }

  /// sums[r][c] += x[r][k] . w[k][c], over the words k. The bytes of x are unsigned.
  template <Dot kDot, int32 kSums, int32 kX, int32 kW>
  static void AddProduct() {
    if constexpr (IsInt8(kDot)) {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kX), "i"(kW));
    } else {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kX), "i"(kW));
    }
  }
};

#endif

}  // namespace nnetkit::cpu
