// Arithmetic with one row of a table in each lane: packs of vectors, and lanes chosen by bits.
#pragma once

#include <utility>

#include "simd/vectors.hpp"

namespace treesketch::simd {
namespace {

// Runs the statement for each vector v of a pack, where `Width` is in scope.
// NOLINTNEXTLINE(bugprone-macro-parentheses): v is a name.
#define TREESKETCH_EACH(v) _Pragma("GCC unroll 32") for (int v = 0; v < Width; ++v)

// One number for each of Width vectors of rows. Working on several hides the latency of each.
template <class V, int Width>
struct Pack {
  // The pack whose vector v is part(v).
  template <class Part>
  TREESKETCH_INLINE static Pack of(Part part) {
    return of(part, std::make_integer_sequence<int, Width>{});
  }
  template <class Part, int... Position>
  TREESKETCH_INLINE static Pack of(Part part, std::integer_sequence<int, Position...>) {
    return {{part(Position)...}};
  }
  TREESKETCH_INLINE static Pack filled(double value) {
    return of([&](int) { return splat(value); });
  }
  TREESKETCH_INLINE static Pack at(const double* from) {
    return of([&](int v) { return load(from + v * kLanes<double>); });
  }
  TREESKETCH_INLINE void store(double* to) const {
    TREESKETCH_EACH(v) simd::store(to + v * kLanes<double>, vectors[v]);
  }

  TREESKETCH_INLINE V& operator[](int v) { return vectors[v]; }
  TREESKETCH_INLINE const V& operator[](int v) const { return vectors[v]; }
  TREESKETCH_INLINE double lane(int row) const {
    return vectors[row / kLanes<double>][row % kLanes<double>];
  }

  TREESKETCH_INLINE Pack operator+(const Pack& other) const {
    return of([&](int v) { return vectors[v] + other[v]; });
  }
  TREESKETCH_INLINE Pack operator*(const Pack& other) const {
    return of([&](int v) { return vectors[v] * other[v]; });
  }
  TREESKETCH_INLINE Pack operator-(double number) const {
    return of([&](int v) { return vectors[v] - number; });
  }
  TREESKETCH_INLINE Pack operator*(double number) const {
    return of([&](int v) { return vectors[v] * number; });
  }

  V vectors[Width];
};

template <class V, int Width>
TREESKETCH_INLINE Pack<V, Width> max(const Pack<V, Width>& a, const Pack<V, Width>& b) {
  return Pack<V, Width>::of([&](int v) { return max(a[v], b[v]); });
}

// All ones in the lanes of V whose bit is set. It compares 32 bits at a time, as SSE2 can.
template <class V>
TREESKETCH_INLINE Words chosen_lanes(std::uint64_t bits) {
  constexpr int kHalvesShift = sizeof(V{}[0]) == 8 ? 1 : 0;
  const auto own_bit = splat(1U) << (iota<std::uint32_t>() >> kHalvesShift);
  return Words((splat(static_cast<std::uint32_t>(bits)) & own_bit) == own_bit);
}

// total + addend in the lanes whose bit is set, and total in the others.
template <class V>
TREESKETCH_INLINE V add_where(std::uint64_t bits, V total, V addend) {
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
TREESKETCH_INLINE Doubles multiply_where(std::uint64_t bits, Doubles total, Doubles factor) {
#ifdef __AVX512F__
  return _mm512_mask_mul_pd(total, static_cast<__mmask8>(bits), total, factor);
#else
  const Words one = Words(splat(1.0));
  return total * Doubles(one ^ (chosen_lanes<Words>(bits) & (Words(factor) ^ one)));
#endif
}

// Bit i is set where lane i exceeds the limit.
template <class V, class T>
TREESKETCH_INLINE std::uint64_t bits_above(V values, T limit) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 8) {
    return _mm512_cmp_pd_mask(values, splat(limit), _CMP_GT_OQ);
  } else {
    return _mm512_cmp_ps_mask(values, splat(limit), _CMP_GT_OQ);
  }
#else
  std::uint64_t bits = 0;
  for (int i = 0; i < kLanes<T>; ++i) bits |= std::uint64_t{values[i] > limit} << i;
  return bits;
#endif
}

// Bit i is set where lane i is not zero.
TREESKETCH_INLINE std::uint64_t lane_bits(Longs lanes) {
#if defined(__AVX512F__)
  return _mm512_test_epi64_mask(__m512i(lanes), __m512i(lanes));
#elif defined(__AVX2__)
  return _mm256_movemask_pd(__m256d(lanes != 0));
#else
  return std::uint64_t{lanes[0] != 0} | std::uint64_t{lanes[1] != 0} << 1;
#endif
}

template <int Distance, class V, int... Lane>
TREESKETCH_INLINE V spread_max(V lanes, std::integer_sequence<int, Lane...> every_lane) {
  lanes = max(lanes, V(__builtin_shufflevector(lanes, lanes, (Lane ^ Distance)...)));
  if constexpr (Distance > 1) lanes = spread_max<Distance / 2>(lanes, every_lane);
  return lanes;
}
// The largest lane, in every lane.
template <class V, int Lanes = sizeof(V) / sizeof(V{}[0])>
TREESKETCH_INLINE V spread_max(V lanes) {
  return spread_max<Lanes / 2>(lanes, std::make_integer_sequence<int, Lanes>{});
}

}  // namespace
}  // namespace treesketch::simd
