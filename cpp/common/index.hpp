#pragma once

#include <cstddef>
#include <cstdint>

// For the few functions that kernels share with the rest of the core. They must leave no symbol,
// or the linker could hand an AVX-512 copy to the baseline path.
#define TREESKETCH_INLINE [[gnu::always_inline]] inline

namespace treesketch {

using Index = std::int64_t;

TREESKETCH_INLINE constexpr Index ceil_div(Index value, Index step) {
  return (value + step - 1) / step;
}
TREESKETCH_INLINE constexpr Index round_up(Index value, Index step) {
  return ceil_div(value, step) * step;
}
TREESKETCH_INLINE constexpr Index lesser(Index a, Index b) { return a < b ? a : b; }
TREESKETCH_INLINE constexpr Index greater(Index a, Index b) { return a < b ? b : a; }

}  // namespace treesketch
