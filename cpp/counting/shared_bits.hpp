// Three ways to count the rows that pairs of bit strings share: the kernels of bit_strings.cpp.
#pragma once

#include "table/codes.hpp"

namespace treesketch {

// Two lists of bit strings, each of `words` words, in whole tiles. The count for left[i] and
// right[j] goes to shared[i * right_count + j]. If `upper_only`, those with j < i may be skipped.
struct StringPairs {
  const Word* const* left;
  Index left_count;
  const Word* const* right;
  Index right_count;
  Index words;
  bool upper_only;
};

// Adds the number of shared bits, or their `weights` unless null. The strings have under 2^16 bits.
template <Level>
void count_shared_bits(const StringPairs& pairs, const double* weights, double* shared);

// Adds the weights of the shared bits. The rows are sorted by their pattern in eight left strings,
// so that adding a row's weight to its pattern's sums serves all eight. `rows` is scratch for a
// byte for each row and each eight right strings.
inline constexpr Index kSortedWords = 33 * kTileWords;
template <Level>
void weigh_sorted_rows(const StringPairs& pairs, const double* weights, std::uint8_t* rows,
                       double* shared);

// For left strings with few bits set: each adds up the rows of the right strings where it has one.
// The counts gather in `counters`, one bit of each in each of `kCounterBits` planes.
inline constexpr Index kPanelStrings = 512;
inline constexpr int kCounterBits = 16;
// An odd number of cache lines, so that the strings do not crowd a few cache sets.
inline constexpr Index kListedWords = 9 * kTileWords;
struct ListedRows {
  Index width;     // words in one row of the right strings, in whole panels
  Word* rows;      // scratch for 64 * kListedWords + 1 such rows
  Word* counters;  // kCounterBits rows for each left string
};
template <Level>
void add_listed_rows(const StringPairs& pairs, const ListedRows& listed);
// Adds the counters to `shared`, and clears them.
template <Level>
void drain_counters(const StringPairs& pairs, const ListedRows& listed, double* shared);

}  // namespace treesketch
