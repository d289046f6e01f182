#pragma once

#include "common/index.hpp"

namespace treesketch {

// SplitMix64's output function: draw number `counter` of the stream `key`. Having no state, it
// gives one result however rows are split among threads. Word is uint64_t or a vector of them.
template <class Word>
TREESKETCH_INLINE Word random_bits(std::uint64_t key, Word counter) {
  Word z = key + (counter + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

// In [0, 1).
TREESKETCH_INLINE double random_unit(std::uint64_t key, std::uint64_t counter) {
  return static_cast<double>(random_bits(key, counter) >> 11) * 0x1p-53;
}

}  // namespace treesketch
