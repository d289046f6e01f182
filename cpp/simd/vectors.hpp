// Vector types and the few operations that the compilers' vector extensions lack. Only
// *_kernels.cpp files include this header and those built on it: everything in them has internal
// linkage, and the vector width of one instruction level.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "common/dispatch.hpp"
#include "common/index.hpp"

namespace treesketch::simd {
namespace {

inline constexpr Level kLevel = Level::TREESKETCH_LEVEL;
inline constexpr int kBytes = kLevel == Level::avx512 ? 64 : kLevel == Level::avx2 ? 32 : 16;
#ifdef __x86_64__
inline constexpr int kRegisters = kLevel == Level::avx512 ? 32 : 16;
#else
inline constexpr int kRegisters = 32;
#endif

template <class T>
inline constexpr int kLanes = kBytes / sizeof(T);

template <class T, int Lanes>
struct VectorOf {
  using Type [[gnu::vector_size(Lanes * sizeof(T))]] = T;
};
template <class T, int Lanes = kLanes<T>>
using Vector = typename VectorOf<T, Lanes>::Type;

using Bytes = Vector<std::uint8_t>;
using Words = Vector<std::uint64_t>;
using Longs = Vector<std::int64_t>;
using Floats = Vector<float>;
using Doubles = Vector<double>;

// Loads and stores need no alignment.
template <class V>
TREESKETCH_INLINE V load_as(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}
template <class T>
TREESKETCH_INLINE Vector<T> load(const T* from) {
  return load_as<Vector<T>>(from);
}
template <class V>
TREESKETCH_INLINE void store(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}
template <class T>
TREESKETCH_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};
}
template <class V>
TREESKETCH_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
template <class V>
TREESKETCH_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
// Adds the lanes pairwise, which keeps the chain of additions short.
template <class V>
TREESKETCH_INLINE auto sum(V lanes) {
  using T = decltype(lanes[0] + lanes[1]);
  if constexpr (sizeof(V) == 2 * sizeof(T)) {
    return lanes[0] + lanes[1];
  } else {
    static_assert(sizeof lanes[0] == sizeof(T), "narrow integers would overflow");
    Vector<T, sizeof(V) / sizeof(T) / 2> halves[2];
    store(halves, lanes);
    return sum(halves[0] + halves[1]);
  }
}

// 0, 1, 2, ...
template <class T>
TREESKETCH_INLINE Vector<T> iota() {
  Vector<T> lanes{};
  for (int i = 0; i < kLanes<T>; ++i) lanes[i] = static_cast<T>(i);
  return lanes;
}

// Bit i of the result is the top bit of byte i.
TREESKETCH_INLINE std::uint64_t top_bits(Bytes bytes) {
#if defined(__AVX512BW__)
  return _mm512_movepi8_mask(__m512i(bytes));
#elif defined(__AVX2__)
  return static_cast<std::uint32_t>(_mm256_movemask_epi8(__m256i(bytes)));
#elif defined(__SSE2__)
  return static_cast<std::uint32_t>(_mm_movemask_epi8(__m128i(bytes)));
#else
  const Words gathered = ((Words(bytes) >> 7) & 0x0101010101010101) * 0x0102040810204080 >> 56;
  return gathered[0] | gathered[1] << 8;
#endif
}

// Lane i is all ones where bit i is set. T is an unsigned integer type.
template <class T>
TREESKETCH_INLINE Vector<T> lanes_from_bits(std::uint64_t bits) {
#if defined(__AVX512BW__)
  if constexpr (sizeof(T) == 1) return Vector<T>(_mm512_movm_epi8(bits));
  if constexpr (sizeof(T) == 2) return Vector<T>(_mm512_movm_epi16(static_cast<__mmask32>(bits)));
  if constexpr (sizeof(T) == 4) return Vector<T>(_mm512_movm_epi32(static_cast<__mmask16>(bits)));
  if constexpr (sizeof(T) == 8) return Vector<T>(_mm512_movm_epi64(static_cast<__mmask8>(bits)));
#else
  if constexpr (sizeof(T) == 1) {
    Words spread{};
    for (int i = 0; i < kLanes<std::uint64_t>; ++i) {
      spread[i] = (bits >> (8 * i) & 0xff) * 0x0101010101010101;
    }
    return Bytes(Bytes(spread & 0x8040201008040201) != 0);
  } else {
    return Vector<T>((splat(static_cast<T>(bits)) & (splat(T{1}) << iota<T>())) != 0);
  }
#endif
}

// Lane i where bit i is set, and zero elsewhere.
TREESKETCH_INLINE Doubles keep_where(std::uint64_t bits, Doubles value) {
#if defined(__AVX512F__)
  return _mm512_maskz_mov_pd(static_cast<__mmask8>(bits), value);
#else
  return Doubles(lanes_from_bits<std::uint64_t>(bits) & Words(value));
#endif
}

// The number of set bits in each word.
TREESKETCH_INLINE Words popcount(Words words) {
#if defined(__AVX512VPOPCNTDQ__)
  return Words(_mm512_popcnt_epi64(__m512i(words)));
#elif defined(__AVX2__)
  const __m256i of_nibble =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
  const __m256i low = _mm256_shuffle_epi8(of_nibble, __m256i(Bytes(words) & 15));
  const __m256i high = _mm256_shuffle_epi8(of_nibble, __m256i(Bytes(words >> 4) & 15));
  return Words(_mm256_sad_epu8(_mm256_add_epi8(low, high), __m256i{}));
#elif defined(__SSE2__)
  words -= words >> 1 & 0x5555555555555555;
  words = (words & 0x3333333333333333) + (words >> 2 & 0x3333333333333333);
  return Words(_mm_sad_epu8(__m128i((words + (words >> 4)) & 0x0f0f0f0f0f0f0f0f), __m128i{}));
#else
  for (int i = 0; i < kLanes<std::uint64_t>; ++i) words[i] = __builtin_popcountll(words[i]);
  return words;
#endif
}

}  // namespace
}  // namespace treesketch::simd
