// The kernels of counts.hpp.
#pragma once

#include "table/codes.hpp"

namespace treesketch {

// One bit string of `words` words, from the word `first`, per feature of the group.
template <Level>
void build_indicators(const CodesView& codes, const int* group, Index length, Index first,
                      Index words, Word* out);

// Adds the number of bits that left[i] and right[j] share, or their `weights` unless null, to
// shared[i * right_count + j]. If `upper_only`, entries with j < i may be skipped. The strings have
// under 2^16 bits.
template <Level>
void count_shared_bits(const Word* const* left, Index left_count, const Word* const* right,
                       Index right_count, Index words, const double* weights, bool upper_only,
                       double* shared);

// Each row's joint value in the group, or the number of features for a row that has none.
// `out` has room for `count` rounded up to a multiple of 64.
template <Level>
void joint_values(const CodesView& codes, const int* group, Index length, Index first, Index count,
                  std::uint32_t* out);

}  // namespace treesketch
