// The kernels of structure learning. They work on a matrix of bits with one column per indicator,
// stored a word of 64 rows at a time, so that a vector holds the same rows of several indicators.
#pragma once

#include "table/codes.hpp"

namespace treesketch::spn {

// The matrix's width is padded to a multiple of this.
inline constexpr int kIndicatorPadding = 8;

struct BitMatrix {
  Word* bits;  // bits[word * width + indicator]
  Index words;
  Index width;
};

// For each indicator from `first`, which is a multiple of the padding, the rows that it shares
// with a mask whose words lie `mask_stride` apart.
template <Level>
void count_within(const BitMatrix& matrix, Index first, const Word* mask, Index mask_stride,
                  Index* counts);

// Marks the rows where `bias` plus the weights of the indicators that are set is positive.
// `offsets`, if not null, adds one more number for each row.
template <Level>
void mark_positive(const BitMatrix& matrix, const float* weights, float bias, const float* offsets,
                   Word* marks);

// Copies the rows in `mask` to the zeroed matrix `out`, closing the gaps.
template <Level>
void keep_rows(const BitMatrix& matrix, const Word* mask, Word* out);

}  // namespace treesketch::spn
