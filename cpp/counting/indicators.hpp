// Kernels that turn codes into features, and fill and read histograms of them.
#pragma once

#include "table/codes.hpp"

namespace treesketch {

// One bit string of `words` words, from the word `first`, per feature of the group.
template <Level>
void build_indicators(const CodesView& codes, const int* group, Index length, Index first,
                      Index words, Word* out);

// out = out * radix + each row's joint value in the group, which is the number of features for a
// row that has none. `first` is a multiple of kJoinedRows, and `out` has room for `count` rounded
// up to one.
inline constexpr Index kJoinedRows = 256;
template <Level>
void append_joint_values(const CodesView& codes, const int* group, Index length, Index first,
                         Index count, std::uint32_t radix, std::uint32_t* out);

// Row i falls in the cell left[i] * width + right[i], of copy i % kHistogramCopies. The arrays can
// be read up to a multiple of 64.
inline constexpr std::uint32_t kHistogramCopies = 4;
struct HistogramRows {
  const std::uint32_t* left;
  const std::uint32_t* right;
  std::uint32_t width;
  std::uint32_t copy_stride;
  Index count;
};
template <Level>
void add_ones(const HistogramRows& rows, std::uint32_t* histogram);
template <Level>
void add_weights(const HistogramRows& rows, const double* weights, double* histogram);

// sums += sign * counts * log(counts), which is 0 for a count of 0.
template <Level>
void add_entropy_terms(const double* counts, Index length, double sign, double* sums);

}  // namespace treesketch
