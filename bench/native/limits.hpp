// Loops that do one kind of operation as fast as a core can, at one instruction level.
#pragma once

#include "common/dispatch.hpp"
#include "common/index.hpp"

namespace treesketch::bench {

enum class Unit { bytes, double_operations, float_operations, bit_pairs };

// Returns how many units it did. Only `bytes` reads all `count` words; the others stay in
// registers. `sink` receives a result, so that the work cannot be left out.
template <Level>
double saturate(Unit unit, const std::uint64_t* words, Index count, double& sink);

}  // namespace treesketch::bench
