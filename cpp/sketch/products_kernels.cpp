#include "simd/vectors.hpp"
#include "sketch/products.hpp"

namespace treesketch {
namespace {

using simd::Doubles;
constexpr int kLanes = simd::kLanes<double>;
constexpr int kTileVectors = 3;
constexpr int kTileLines = simd::kRegisters / 4;

// A register tile of out(i)[column...] (+)= Σ_t left(i, t) * right(t)[column...].
template <int Height, int Vectors, bool Adds, class Left, class Right, class Out>
TREESKETCH_INLINE void tile(Index line, Index height, Index column, Index depth, Left left,
                            Right right, Out out) {
  if constexpr (Height > 1) {
    if (height < Height)
      return tile<Height - 1, Vectors, Adds>(line, height, column, depth, left, right, out);
  }
  Doubles sums[Height][Vectors] = {};
  for (Index t = 0; t < depth; ++t) {
    Doubles factors[Vectors];
#pragma GCC unroll 3
    for (int v = 0; v < Vectors; ++v) factors[v] = simd::load(right(t) + column + v * kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
      const double factor = left(line + i, t);
#pragma GCC unroll 3
      for (int v = 0; v < Vectors; ++v) sums[i][v] += factor * factors[v];
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 3
    for (int v = 0; v < Vectors; ++v) {
      double* to = out(line + i) + column + v * kLanes;
      simd::store(to, Adds ? sums[i][v] + simd::load(to) : sums[i][v]);
    }
  }
}

template <bool Adds, class Left, class Right, class Out>
void product(Index height, Index width, Index depth, Left left, Right right, Out out) {
  for (Index line = 0; line < height; line += kTileLines) {
    for (Index column = 0; column < width; column += kTileVectors * kLanes) {
      const Index vectors = ceil_div(width - column, kLanes);
      if (vectors >= 3) {
        tile<kTileLines, 3, Adds>(line, height - line, column, depth, left, right, out);
      } else if (vectors == 2) {
        tile<kTileLines, 2, Adds>(line, height - line, column, depth, left, right, out);
      } else {
        tile<kTileLines, 1, Adds>(line, height - line, column, depth, left, right, out);
      }
    }
  }
}

}  // namespace

template <>
void multiply_lines<simd::kLevel>(Lines in, const double* matrix, Lines out, const int* rows,
                                  Index count) {
  product<false>(
      count, out.width, in.width,
      [=](Index i, Index t) { return in.data[rows[i] * in.stride + t]; },
      [=](Index t) { return matrix + t * out.stride; },
      [=](Index i) { return out.data + rows[i] * out.stride; });
}

template <>
void add_outer_products<simd::kLevel>(Lines left, Lines right, const int* rows, Index count,
                                      double* total) {
  product<true>(
      left.width, right.width, count,
      [=](Index i, Index t) { return left.data[rows[t] * left.stride + i]; },
      [=](Index t) { return right.data + rows[t] * right.stride; },
      [=](Index i) { return total + i * right.stride; });
}

template <>
void kronecker_lines<simd::kLevel>(Lines left, Lines right, Lines out, Index count) {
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
void sum_picked_lines<simd::kLevel>(const double* table, const std::uint32_t* picks, Index groups,
                                    Index pick_stride, Lines out, Index count) {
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
