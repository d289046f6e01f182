// Arithmetic on a few vectors of rows at once. Included by kernels only.
#pragma once

#include "table/planes.hpp"

namespace treesketch::simd {
namespace {

using Longs = Vector<std::int64_t>;

// Runs the statement for each vector v of a pack.
// NOLINTNEXTLINE(bugprone-macro-parentheses): v is a name.
#define TREESKETCH_EACH(v) _Pragma("GCC unroll 4") for (int v = 0; v < Width; ++v)

// One number for each of Width vectors of rows.
template <class V, int Width>
struct Pack {
  V vectors[Width];
  TREESKETCH_INLINE V& operator[](int v) { return vectors[v]; }
  TREESKETCH_INLINE const V& operator[](int v) const { return vectors[v]; }
};

TREESKETCH_INLINE Doubles magnitude(Doubles value) { return Doubles(Longs(value) & INT64_MAX); }

// The binary exponent of a magnitude, and the power of two that takes it away.
TREESKETCH_INLINE Longs exponent_of(Doubles value) { return Longs(Words(value) >> 52) - 1023; }
TREESKETCH_INLINE Doubles inverse_power(Longs exponent) {
  return Doubles(Words(1023 - exponent) << 52);
}

// table[index] in each lane, by the quickest way for a table of its length.
enum class Reach { few, some, many, any };
inline constexpr int kFew = kLevel == Level::avx512 ? 8 : 3;
inline constexpr int kSome = kLevel == Level::avx512 ? 32 : 0;
inline constexpr int kMany = 2 * kSome;

template <Reach How>
TREESKETCH_INLINE Doubles look_up(const double* table, Longs index) {
#ifdef __AVX512F__
  const auto sixteen = [&](const double* from) {
    return Doubles(_mm512_permutex2var_pd(load(from), __m512i(index), load(from + 8)));
  };
  if constexpr (How == Reach::few)
    return _mm512_maskz_permutexvar_pd(0xff, __m512i(index), load(table));
  const auto thirty_two = [&](const double* from) {
    return (index & 16) == 0 ? sixteen(from) : sixteen(from + 16);
  };
  if constexpr (How == Reach::some) return thirty_two(table);
  if constexpr (How == Reach::many) return index < 32 ? thirty_two(table) : thirty_two(table + 32);
#else
  if constexpr (How == Reach::few) {
    return index == 0 ? splat(table[0]) : index == 1 ? splat(table[1]) : splat(table[2]);
  }
#endif
  Doubles values{};
  for (int lane = 0; lane < kLanes<double>; ++lane) values[lane] = table[index[lane]];
  return values;
}

// Calls work.template operator()<How>() for tables of this length.
template <class Work>
TREESKETCH_INLINE void with_reach(int length, Work work) {
  if (length <= kFew) {
    work.template operator()<Reach::few>();
  } else if (length <= kSome) {
    work.template operator()<Reach::some>();
  } else if (length <= kMany) {
    work.template operator()<Reach::many>();
  } else {
    work.template operator()<Reach::any>();
  }
}

// Bit i is set where lane i is not zero.
TREESKETCH_INLINE Word lane_bits(Longs lanes) {
#if defined(__AVX512F__)
  return _mm512_test_epi64_mask(__m512i(lanes), __m512i(lanes));
#elif defined(__AVX2__)
  return _mm256_movemask_pd(__m256d(lanes != 0));
#else
  return Word{lanes[0] != 0} | Word{lanes[1] != 0} << 1;
#endif
}

}  // namespace
}  // namespace treesketch::simd
