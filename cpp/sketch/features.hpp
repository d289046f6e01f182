// The dense kernels behind every sketch with real-valued features.
#pragma once

#include "common/dispatch.hpp"
#include "common/index.hpp"

namespace treesketch {

// Rows that are read as vectors are padded with zeros to a multiple of this.
inline constexpr Index kRowPadding = 8;

// The features of a block of rows, one row after another.
struct Features {
  double* data;
  Index width;
  Index stride;
};

// out[r] = in[r] * matrix for the listed rows r, where `matrix` is in.width x out.stride.
template <Level>
void multiply_rows(Features in, const double* matrix, Features out, const int* rows, Index count);

// total += Σ_r left[r]' * right[r] over the listed rows, where `total` is left.width x
// right.stride.
template <Level>
void add_outer_products(Features left, Features right, const int* rows, Index count, double* total);

// out[r] = left[r] ⊗ right[r] for r < count. `out` has a stride of at least its width plus the
// padding.
template <Level>
void kronecker_rows(Features left, Features right, Features out, Index count);

// out[r] = Σ_g the row at table + picks[g * pick_stride + r], for r < count rounded up to 8.
template <Level>
void sum_picked_rows(const double* table, const std::uint32_t* picks, Index groups,
                     Index pick_stride, Features out, Index count);

}  // namespace treesketch
