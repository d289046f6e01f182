// Drawing a state in proportion to its prior times its belief. Included by kernels only.
#pragma once

#include "simd/vectors.hpp"

namespace treesketch {
namespace {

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
