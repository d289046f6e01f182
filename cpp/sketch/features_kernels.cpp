#include "simd/products.hpp"
#include "sketch/features.hpp"

namespace treesketch {
namespace {

using simd::Doubles;
constexpr int kLanes = simd::kLanes<double>;

// The listed rows of a matrix.
TREESKETCH_INLINE auto listed(Features matrix, const int* rows) {
  return [=](Index i) { return matrix.data + rows[i] * matrix.stride; };
}

}  // namespace

template <>
void multiply_rows<simd::kLevel>(Features in, const double* matrix, Features out, const int* rows,
                                 Index count) {
  simd::multiply<false>(count, in.width, out.width, listed(in, rows),
                        simd::Strided(matrix, out.stride), listed(out, rows));
}

template <>
void add_outer_products<simd::kLevel>(Features left, Features right, const int* rows, Index count,
                                      double* total) {
  simd::add_outer_products(count, left.width, right.width, listed(left, rows), listed(right, rows),
                           simd::Strided(total, right.stride));
}

template <>
void kronecker_rows<simd::kLevel>(Features left, Features right, Features out, Index count) {
  for (Index r = 0; r < count; ++r) {
    // Each run's padding is overwritten by the next.
    for (Index i = 0; i < left.width; ++i) {
      const double factor = left.data[r * left.stride + i];
      for (Index j = 0; j < right.width; j += kLanes) {
        simd::store(out.data + r * out.stride + i * right.width + j,
                    factor * simd::load(right.data + r * right.stride + j));
      }
    }
  }
}

template <>
void sum_picked_rows<simd::kLevel>(const double* table, const std::uint32_t* picks, Index groups,
                                   Index pick_stride, Features out, Index count) {
  constexpr int kTogether = 8;
  for (Index column = 0; column < out.width; column += kLanes) {
    for (Index r = 0; r < count; r += kTogether) {
      Doubles sums[kTogether] = {};
      for (Index g = 0; g < groups; ++g) {
#pragma GCC unroll 8
        for (int i = 0; i < kTogether; ++i)
          sums[i] += simd::load(table + picks[g * pick_stride + r + i] + column);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kTogether; ++i)
        simd::store(out.data + (r + i) * out.stride + column, sums[i]);
    }
  }
}

}  // namespace treesketch
