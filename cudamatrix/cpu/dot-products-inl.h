// The instructions of dot-products.h, which Highway lacks. Instructions that need more than the
// target promises are written as assembly, so that no function has to be compiled again for them.

// Highway includes this file once for each target.
#if defined(NNETKIT_CPU_DOT_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNETKIT_CPU_DOT_PRODUCTS_INL_H
#undef NNETKIT_CPU_DOT_PRODUCTS_INL_H
#else
#define NNETKIT_CPU_DOT_PRODUCTS_INL_H
#endif

#include "cudamatrix/cpu/dot-products.h"
#include "cudamatrix/cpu/grouped-weights.h"
#include "cudamatrix/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnetkit::cpu::HWY_NAMESPACE {

using Ints = hn::ScalableTag<int32>;
using Words = hn::Vec<Ints>;

/// Stores the low bits of each lane, as element `offset` of `to` and those after it.
template <class Small>
HWY_INLINE void StoreLow(Vec bits, int64 offset, void *to) {
  const auto low = hn::TruncateTo(hn::Rebind<Small, Floats>(),
                                  hn::BitCast(hn::RebindToUnsigned<Floats>(), bits));
  std::memcpy(static_cast<char *>(to) + offset * sizeof(Small), &low, kLanes * sizeof(Small));
}

/// Byte i of each word, as a signed number.
template <int32 kByte>
HWY_INLINE Words SignedByte(Words words) {
  return hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * kByte>(words));
}

/// sums + x . w. The bytes of w are signed; those of x are unsigned for x86's instructions, and
/// otherwise signed. Codes of 16 bits are all signed. With bfloat16s the sums hold floats.
template <Dot kDot>
HWY_INLINE Words AddDot(Words sums, Words x, Words w) {
  if constexpr (kDot == Dot::kPortableBf16) {
    const auto low = [](Words v) HWY_ATTR { return hn::BitCast(Floats(), hn::ShiftLeft<16>(v)); };
    const auto high = [](Words v)
                          HWY_ATTR { return hn::BitCast(Floats(), v & hn::Set(Ints(), -0x10000)); };
    const Vec half = hn::MulAdd(high(x), high(w), hn::BitCast(Floats(), sums));
    return hn::BitCast(Ints(), hn::MulAdd(low(x), low(w), half));
  }
#if HWY_TARGET == HWY_AVX3
  if constexpr (kDot == Dot::kVnni)
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(w.raw));
  if constexpr (kDot == Dot::kVnniInt16)
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(w.raw));
  if constexpr (kDot == Dot::kInt16) {
    Words pairs;
    asm("vpmaddwd %2, %3, %1\n vpaddd %1, %0, %0"
        : "+v"(sums.raw), "=&v"(pairs.raw)
        : "v"(x.raw), "v"(w.raw));
  }
  if constexpr (kDot == Dot::kBf16)
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(w.raw));
  if constexpr (kDot != Dot::kPortableInt8) return sums;
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kDot == Dot::kVnni)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(x.raw), "x"(w.raw));
  if constexpr (kDot == Dot::kVnniInt16)
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(x.raw), "x"(w.raw));
  if constexpr (kDot == Dot::kInt16) {
    Words pairs;
    asm("vpmaddwd %2, %3, %1\n vpaddd %1, %0, %0"
        : "+x"(sums.raw), "=&x"(pairs.raw)
        : "x"(x.raw), "x"(w.raw));
  }
  if constexpr (kDot != Dot::kPortableInt8) return sums;
#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  if constexpr (kDot == Dot::kNeon) {
    asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw)
        : "w"(x.raw), "w"(w.raw));
    return sums;
  }
#endif
  return sums + SignedByte<0>(x) * SignedByte<0>(w) + SignedByte<1>(x) * SignedByte<1>(w) +
         SignedByte<2>(x) * SignedByte<2>(w) + SignedByte<3>(x) * SignedByte<3>(w);
}

/// AddDot for Dot::kPairs, over kGroupedWords words of each row, from word k on, and as many rows
/// of a panel; the panel's next row has the scales.
///
/// With 16 registers, the weights, two vectors wide, take eight, and the sums that find no room
/// stay in memory. A sum is touched once for three words, so that needs half as many loads as to
/// leave the weights in memory, and loads are what bounds processors with AVX2 alone.
template <int32 kRows, int32 kVectors>
HWY_INLINE void AddGroups([[maybe_unused]] Words (&sums)[kRows][kVectors],
                          [[maybe_unused]] const int32 *const (&rows)[kRows],
                          [[maybe_unused]] int64 k, [[maybe_unused]] const float *panel) {
#if HWY_TARGET == HWY_AVX2
  Words w[kGroupedWords + 1][kVectors];
  HWY_UNROLL(8)
  for (int32 i = 0; i < (kGroupedWords + 1) * kVectors; ++i) {
    Words &word = w[i / kVectors][i % kVectors];
    word = hn::BitCast(Ints(), hn::Load(Floats(), panel + i * kLanes));
  }
  HWY_UNROLL(8)
  for (int32 r = 0; r < kRows; ++r) {
    Words halves[kVectors];
    HWY_UNROLL(4)
    for (int32 j = 0; j < kGroupedWords; ++j) {
      Words x;
      asm volatile("vbroadcastss %1, %0" : "=x"(x.raw) : "m"(rows[r][k + j]));
      HWY_UNROLL(4)
      for (int32 v = 0; v < kVectors; ++v) {
        Words pairs;
        asm volatile("vpmaddubsw %2, %1, %0" : "=x"(pairs.raw) : "x"(x.raw), "x"(w[j][v].raw));
        if (j == 0) halves[v] = pairs;
        if (j > 0) asm volatile("vpaddw %1, %0, %0" : "+x"(halves[v].raw) : "x"(pairs.raw));
      }
    }
    HWY_UNROLL(4)
    for (int32 v = 0; v < kVectors; ++v) {
      if (kRows * kVectors <= 4 || kVectors == 1) {
        asm volatile("vpmaddwd %2, %1, %1\n vpaddd %1, %0, %0"
                     : "+x"(sums[r][v].raw), "+x"(halves[v].raw)
                     : "x"(w[kGroupedWords][v].raw));
      } else {
        asm volatile("vpmaddwd %2, %1, %1\n vpaddd %0, %1, %1\n vmovdqa %1, %0"
                     : "+m"(sums[r][v].raw), "+x"(halves[v].raw)
                     : "x"(w[kGroupedWords][v].raw));
      }
    }
  }
#elif HWY_TARGET == HWY_AVX3
  HWY_UNROLL(8)
  for (int32 r = 0; r < kRows; ++r) {
    const auto *w = reinterpret_cast<const decltype(Words::raw) *>(panel);
    // Or GCC keeps each address for the next row, in a register of its own.
    asm volatile("" : "+r"(w));
    Words halves[kVectors];
    HWY_UNROLL(4)
    for (int32 j = 0; j < kGroupedWords; ++j) {
      const Words x = hn::Set(Ints(), rows[r][k + j]);
      HWY_UNROLL(4)
      for (int32 v = 0; v < kVectors; ++v) {
        Words pairs;
        asm volatile("vpmaddubsw %2, %1, %0" : "=v"(pairs.raw) : "v"(x.raw), "m"(*w++));
        if (j == 0) halves[v] = pairs;
        if (j > 0) asm volatile("vpaddw %1, %0, %0" : "+v"(halves[v].raw) : "v"(pairs.raw));
      }
    }
    HWY_UNROLL(4)
    for (int32 v = 0; v < kVectors; ++v) {
      asm volatile("vpmaddwd %2, %1, %1\n vpaddd %1, %0, %0"
                   : "+v"(sums[r][v].raw), "+v"(halves[v].raw)
                   : "m"(*w++));
    }
  }
#endif
}

#if HWY_TARGET == HWY_AVX3
/// Rounds to the nearest, and in a tie to the even one. It needs AVX-512 BF16.
HWY_INLINE Words PackBf16(Vec a, Vec b) {
  Words both;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both.raw) : "v"(a.raw), "v"(b.raw));
  return both;
}

/// As at.Load and at.Store, for a row of bfloat16s.
template <class At>
HWY_INLINE Vec LoadBf16(const float *row, At at) {
  const auto halves = _mm256_maskz_loadu_epi16((1U << at.count) - 1,
                                               reinterpret_cast<const uint16_t *>(row) + at.offset);
  return hn::BitCast(Floats(),
                     hn::ShiftLeft<16>(Words{_mm512_maskz_cvtepu16_epi32(0xffff, halves)}));
}

HWY_INLINE void StoreBf16(Vec values, float *row, Part at) {
  __m256i halves;
  asm("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(values.raw));
  _mm256_mask_storeu_epi16(reinterpret_cast<uint16_t *>(row) + at.offset, (1U << at.count) - 1,
                           halves);
}

/// The low 16 bits of each lane, which must be under 256, as bytes.
HWY_INLINE Words PackBytes(Vec a, Vec b, Vec c, Vec d) {
  const auto halves = [](Vec first, Vec second) HWY_ATTR {
    return _mm512_packus_epi16(_mm512_castps_si512(first.raw), _mm512_castps_si512(second.raw)) &
           _mm512_set1_epi16(0xff);
  };
  const auto order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return Words{_mm512_maskz_permutexvar_epi32(0xffff, order,
                                              _mm512_packus_epi16(halves(a, b), halves(c, d)))};
}
#elif HWY_TARGET == HWY_AVX2
HWY_INLINE Words PackBytes(Vec a, Vec b, Vec c, Vec d) {
  const auto halves = [](Vec first, Vec second) HWY_ATTR {
    return _mm256_packus_epi16(_mm256_castps_si256(first.raw), _mm256_castps_si256(second.raw)) &
           _mm256_set1_epi16(0xff);
  };
  return Words{_mm256_permutevar8x32_epi32(_mm256_packus_epi16(halves(a, b), halves(c, d)),
                                           _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
}
#endif

/// Calls work.operator()<dot>(), which is compiled only for the instructions that the target can
/// have.
template <class Work>
HWY_INLINE void WithDot(Dot dot, const Work &work) {
  if constexpr (HWY_ARCH_X86 && kLanes >= 8) {
    if (dot == Dot::kPairs) return work.template operator()<Dot::kPairs>();
    if (dot == Dot::kVnni) return work.template operator()<Dot::kVnni>();
    if (dot == Dot::kInt16) return work.template operator()<Dot::kInt16>();
    if (dot == Dot::kVnniInt16) return work.template operator()<Dot::kVnniInt16>();
  }
  if constexpr (HWY_ARCH_X86 && kLanes == 16) {
    if (dot == Dot::kBf16) return work.template operator()<Dot::kBf16>();
  }
  if constexpr (HWY_ARCH_ARM_A64) {
    if (dot == Dot::kNeon) return work.template operator()<Dot::kNeon>();
  }
  if (dot == Dot::kPortableBf16) return work.template operator()<Dot::kPortableBf16>();
  work.template operator()<Dot::kPortableInt8>();
}

}  // namespace nnetkit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
