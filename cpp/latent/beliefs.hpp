// Arithmetic on one row's vectors over the states of a node. Included by kernels only.
#pragma once

#include "simd/lanes.hpp"

namespace treesketch {
namespace {

// A vector is scaled up when all of its entries fall below this.
inline constexpr double kTiny = 0x1p-100;
inline constexpr double kLogTiny = -69.3147180559945309417;

// Returns the logarithm of the factor that was taken out.
inline double rescale(double* numbers, Index count) {
  double largest = 0;
  for (Index i = 0; i < count; ++i) largest = simd::max(largest, numbers[i]);
  double taken = 0;
  while (largest > 0 && largest <= kTiny) {
    largest /= kTiny;
    taken += kLogTiny;
    for (Index i = 0; i < count; ++i) numbers[i] /= kTiny;
  }
  return taken;
}

// Multiplies `factors` into `numbers`, or copies them if `is_first`. Returns as rescale does.
TREESKETCH_INLINE double absorb(double* numbers, const double* factors, Index count,
                                bool is_first) {
  simd::Doubles largest{};
  Index i = 0;
  for (; i + simd::kLanes<double> <= count; i += simd::kLanes<double>) {
    const simd::Doubles factor = simd::load(factors + i);
    const simd::Doubles product = is_first ? factor : factor * simd::load(numbers + i);
    simd::store(numbers + i, product);
    largest = simd::max(largest, product);
  }
  bool is_large = simd::bits_above(largest, kTiny) != 0;
#pragma GCC unroll 1
  for (; i < count; ++i) {
    numbers[i] = is_first ? factors[i] : factors[i] * numbers[i];
    is_large |= numbers[i] > kTiny;
  }
  return is_large ? 0 : rescale(numbers, count);
}

TREESKETCH_INLINE double dot(const double* a, const double* b, Index count) {
  Index i = 0;
  double total = 0;
  if (count >= simd::kLanes<double>) {
    simd::Doubles sums{};
    for (; i + simd::kLanes<double> <= count; i += simd::kLanes<double>)
      sums += simd::load(a + i) * simd::load(b + i);
    total = simd::sum(sums);
  }
#pragma GCC unroll 1
  for (; i < count; ++i) total += a[i] * b[i];
  return total;
}

// The index i < count that `unit`, in [0, 1), picks when each has the weight a[i] * b[i].
TREESKETCH_INLINE Index pick(const double* a, const double* b, Index count, double unit) {
  // Whole runs are skipped by their sums, which vectorise.
  constexpr Index kRun = 16;
  double remaining = unit * dot(a, b, count);
  Index i = 0;
  for (; i + kRun < count; i += kRun) {
    const double run = dot(a + i, b + i, kRun);
    if (run > remaining) break;
    remaining -= run;
  }
  const Index end = lesser(i + kRun, count - 1);
  double passed = 0;
  for (Index j = i; j < end; ++j) {
    passed += a[j] * b[j];
    i += passed <= remaining;
  }
  while (i > 0 && a[i] * b[i] == 0) --i;  // Rounding can overshoot the last possible index.
  return i;
}

}  // namespace
}  // namespace treesketch
