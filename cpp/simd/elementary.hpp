// Exponentials, logarithms and binary exponents of vectors of doubles.
#pragma once

#include "simd/vectors.hpp"

namespace treesketch::simd {
namespace {

inline constexpr double kInfinity = __builtin_inf();
inline constexpr double kLn2 = 0.693147180559945309417;
// The same in two parts, the first of which times an exponent is exact.
inline constexpr double kLn2High = 0x1.62e42fee00000p-1;
inline constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
// Adding this to a small number rounds it, and leaves the integer in the low bits.
inline constexpr double kRounder = 0x1.8p52;

TREESKETCH_INLINE Doubles magnitude(Doubles value) { return Doubles(Longs(value) & INT64_MAX); }

// The binary exponent of a magnitude, and the power of two that takes it away.
TREESKETCH_INLINE Longs exponent_of(Doubles value) { return Longs(Words(value) >> 52) - 1023; }
TREESKETCH_INLINE Doubles inverse_power(Longs exponent) {
  return Doubles(Words(1023 - exponent) << 52);
}

// For x <= 0. Results that would be subnormal are zero.
TREESKETCH_INLINE Doubles exp_of_negative(Doubles x) {
  constexpr double kLowest = -700;
  const Doubles clamped = max(x, splat(kLowest));
  const Doubles rounded = clamped * 0x1.71547652b82fep0 + kRounder;
  const Doubles twos = rounded - kRounder;
  const Doubles rest = clamped - twos * kLn2High - twos * kLn2Low;
  double coefficient = 1.0 / 479001600;  // 1 / 12!
  Doubles series = splat(coefficient);
#pragma GCC unroll 12
  for (int power = 12; power > 0; --power) series = series * rest + (coefficient *= power);
  return x > kLowest ? Doubles(Words(series) + (Words(rounded) << 52)) : Doubles{};
}

// For x that is normal or zero, as a power of two times a number near 1, whose log is an artanh
// series.
TREESKETCH_INLINE Doubles log_of(Doubles x) {
  const Words root_half = Words(splat(0x1.6a09e667f3bcdp-1));
  const Words biased = (Words(x) - root_half + (std::uint64_t{1023} << 52)) >> 52;
  const Doubles near_one = Doubles(Words(x) - ((biased - 1023) << 52));
  const Doubles twos = Doubles(biased + Words(splat(kRounder))) - (kRounder + 1023);
  const Doubles ratio = (near_one - 1) / (near_one + 1);
  const Doubles square = ratio * ratio;
  Doubles series = splat(2.0 / 19);
#pragma GCC unroll 9
  for (int power = 17; power > 0; power -= 2) series = series * square + 2.0 / power;
  return x > 0 ? twos * kLn2 + ratio * series : splat(-kInfinity);
}

}  // namespace
}  // namespace treesketch::simd
