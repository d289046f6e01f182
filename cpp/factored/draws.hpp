// Drawing an index in proportion to a vector of weights. Included by kernels only.
#pragma once

#include "simd/vectors.hpp"

namespace treesketch::simd {
namespace {

// `weights` is padded with zeros to whole vectors, and `unit` is uniform in [0, 1).
template <class T>
TREESKETCH_INLINE Index draw_index(const T* weights, Index count, double unit) {
  Vector<T> totals{};
  for (Index i = 0; i < count; i += kLanes<T>) totals += load(weights + i);
  T remaining = static_cast<T>(unit * sum(totals));
  Index first = 0;
  for (; first + kLanes<T> < count; first += kLanes<T>) {
    const T passed = sum(load(weights + first));
    if (remaining < passed) break;
    remaining -= passed;
  }
  for (Index i = first; i < count; ++i) {
    remaining -= weights[i];  // NOLINT(clang-analyzer-core.uninitialized.Assign): count > 0.
    if (remaining < 0) return i;
  }
  // Rounding left a remainder, which goes to the last index that has any weight.
  Index last = count - 1;
  while (last > 0 && weights[last] == 0) --last;
  return last;
}

}  // namespace
}  // namespace treesketch::simd
