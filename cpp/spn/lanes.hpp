// Vector arithmetic for the kernels in this folder.
#pragma once

#include "simd/vectors.hpp"
#include "table/codes.hpp"

namespace treesketch::spn {
namespace {

using simd::Doubles;
using simd::Words;

inline constexpr int kLanes = simd::kLanes<double>;
inline constexpr double kInfinity = __builtin_inf();
inline constexpr double kLn2High = 0x1.62e42fee00000p-1;
inline constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
// Adding this to a small number rounds it, and leaves the integer in the low bits.
inline constexpr double kRounder = 0x1.8p52;

// All ones in the lanes of V whose bit is set. It compares 32 bits at a time, as SSE2 can.
template <class V>
TREESKETCH_INLINE Words chosen_lanes(Word bits) {
  constexpr int kHalvesShift = sizeof(V{}[0]) == 8 ? 1 : 0;
  const auto lane_bits = simd::splat(1U) << (simd::iota<std::uint32_t>() >> kHalvesShift);
  return Words((simd::splat(static_cast<std::uint32_t>(bits)) & lane_bits) == lane_bits);
}

// total + addend in the lanes whose bit is set, and total in the others.
template <class V>
TREESKETCH_INLINE V add_where(Word bits, V total, V addend) {
#ifdef __AVX512F__
  if constexpr (sizeof total[0] == 8) {
    return _mm512_mask_add_pd(total, static_cast<__mmask8>(bits), total, addend);
  } else {
    return _mm512_mask_add_ps(total, static_cast<__mmask16>(bits), total, addend);
  }
#else
  return total + V(Words(addend) & chosen_lanes<V>(bits));
#endif
}

// total * factor in the lanes whose bit is set, and total in the others.
TREESKETCH_INLINE Doubles multiply_where(Word bits, Doubles total, Doubles factor) {
#ifdef __AVX512F__
  return _mm512_mask_mul_pd(total, static_cast<__mmask8>(bits), total, factor);
#else
  const Words one = Words(simd::splat(1.0));
  return total * Doubles(one ^ (chosen_lanes<Words>(bits) & (Words(factor) ^ one)));
#endif
}

// Bit i is set where lane i exceeds the limit.
template <class V, class T>
TREESKETCH_INLINE Word bits_above(V values, T limit) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 8) {
    return _mm512_cmp_pd_mask(values, simd::splat(limit), _CMP_GT_OQ);
  } else {
    return _mm512_cmp_ps_mask(values, simd::splat(limit), _CMP_GT_OQ);
  }
#else
  Word bits = 0;
  for (int i = 0; i < simd::kLanes<T>; ++i) bits |= Word{values[i] > limit} << i;
  return bits;
#endif
}

// table[code] for some vectors of rows. The codes are below `end`, which is one more than the
// table's size if some may be missing, and those get `otherwise`.
template <int Vectors>
TREESKETCH_INLINE void look_up(const double* table, int size, [[maybe_unused]] int end,
                               const Code* codes, double otherwise, Doubles (&found)[Vectors]) {
#ifdef __AVX512F__
  if (end <= 64) {  // Up to here, permuting each 16 entries beats loading the lanes one by one.
    const auto eight = [&](int first) {
      const auto present = static_cast<__mmask8>(_bzhi_u64(0xff, greater(0, size - first)));
      return _mm512_mask_loadu_pd(simd::splat(otherwise), present, table + first);
    };
    __m512i indices[Vectors];
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      indices[v] = _mm512_maskz_cvtepu16_epi64(0xff, simd::load_as<__m128i>(codes + v * kLanes));
      found[v] = _mm512_permutex2var_pd(eight(0), indices[v], eight(8));
    }
    for (int first = 16; first < end; first += 16) {
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        const Doubles entries = _mm512_permutex2var_pd(eight(first), indices[v], eight(first + 8));
        found[v] = indices[v] >= first ? entries : found[v];
      }
    }
    return;
  }
#endif
#pragma GCC unroll 8
  for (int v = 0; v < Vectors; ++v) {
    Doubles entries{};
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) {
      const Code code = codes[v * kLanes + lane];
      entries[lane] = code < size ? table[code] : otherwise;
    }
    found[v] = entries;
  }
}

// Adds the lanes pairwise, which is a shorter chain than simd::sum's.
template <class V>
TREESKETCH_INLINE double fold(V values) {
  if constexpr (sizeof(V) == 2 * sizeof(double)) {
    return values[0] + values[1];
  } else {
    using Half = simd::Vector<double, sizeof(V) / sizeof(double) / 2>;
    Half halves[2];
    simd::store(halves, values);
    return fold(halves[0] + halves[1]);
  }
}

// For x <= 0. Results that would be subnormal are zero.
TREESKETCH_INLINE Doubles exp_of_negative(Doubles x) {
  constexpr double kLowest = -700;
  const Doubles clamped = simd::max(x, simd::splat(kLowest));
  const Doubles rounded = clamped * 0x1.71547652b82fep0 + kRounder;
  const Doubles twos = rounded - kRounder;
  const Doubles rest = clamped - twos * kLn2High - twos * kLn2Low;
  double coefficient = 1.0 / 479001600;  // 1 / 12!
  Doubles series = simd::splat(coefficient);
#pragma GCC unroll 12
  for (int power = 12; power > 0; --power) series = series * rest + (coefficient *= power);
  return x > kLowest ? Doubles(Words(series) + (Words(rounded) << 52)) : Doubles{};
}

// For x that is normal or zero, as a power of two times a number near 1, whose log is an artanh
// series.
TREESKETCH_INLINE Doubles log_of(Doubles x) {
  const Words root_half = Words(simd::splat(0x1.6a09e667f3bcdp-1));
  const Words biased = (Words(x) - root_half + (Word{1023} << 52)) >> 52;
  const Doubles near_one = Doubles(Words(x) - ((biased - 1023) << 52));
  const Doubles twos = Doubles(biased + Words(simd::splat(kRounder))) - (kRounder + 1023);
  const Doubles ratio = (near_one - 1) / (near_one + 1);
  const Doubles square = ratio * ratio;
  Doubles series = simd::splat(2.0 / 19);
#pragma GCC unroll 9
  for (int power = 17; power > 0; power -= 2) series = series * square + 2.0 / power;
  return x > 0 ? twos * (kLn2High + kLn2Low) + ratio * series : simd::splat(-kInfinity);
}

}  // namespace
}  // namespace treesketch::spn
