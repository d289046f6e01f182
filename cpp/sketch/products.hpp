// The two dense kernels behind every sketch with real-valued features.
#pragma once

#include "common/dispatch.hpp"
#include "common/index.hpp"

namespace treesketch {

// Lines that are read as vectors are padded with zeros to a multiple of this.
inline constexpr Index kLinePadding = 8;

// A matrix with a line for each row of a block.
struct Lines {
  double* data;
  Index width;
  Index stride;
};

// out[r] = in[r] * matrix for the listed rows r, where `matrix` is in.width x out.stride.
template <Level>
void multiply_lines(Lines in, const double* matrix, Lines out, const int* rows, Index count);

// total += Σ_r left[r]' * right[r] over the listed rows, where `total` is left.width x
// right.stride.
template <Level>
void add_outer_products(Lines left, Lines right, const int* rows, Index count, double* total);

// out[r] = left[r] ⊗ right[r] for r < count. `out` has a stride of at least its width plus the
// padding.
template <Level>
void kronecker_lines(Lines left, Lines right, Lines out, Index count);

// out[r] = Σ_g the line at table + picks[g * pick_stride + r], for r < count rounded up to 8.
template <Level>
void sum_picked_lines(const double* table, const std::uint32_t* picks, Index groups,
                      Index pick_stride, Lines out, Index count);

}  // namespace treesketch
