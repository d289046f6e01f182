// Small dense products, tiled for the registers. Included by kernels only.
#pragma once

#include <utility>

#include "latent/lookahead.hpp"
#include "simd/vectors.hpp"

namespace treesketch::simd {
namespace {

inline constexpr int kFloatLanes = kLanes<float>;

// Calls tile<Rows, Vectors>(row, column) to cover rows x width, where width is in whole vectors.
template <int Vectors, int Rows, class Tile>
TREESKETCH_INLINE void cover_rows(Index row, Index rows, Index column, Tile tile) {
  for (; row + Rows <= rows; row += Rows) tile.template operator()<Rows, Vectors>(row, column);
  if constexpr (Rows > 1) cover_rows<Vectors, Rows / 2>(row, rows, column, tile);
}

template <class T, class Tile>
TREESKETCH_INLINE void cover(Index rows, Index width, Tile tile) {
  Index column = 0;
  if constexpr (kRegisters >= 32) {
    for (; column + 4 * kLanes<T> <= width; column += 4 * kLanes<T>) {
      cover_rows<4, 4>(0, rows, column, tile);
    }
  }
  for (; column + 2 * kLanes<T> <= width; column += 2 * kLanes<T>) {
    cover_rows<2, kRegisters / 4>(0, rows, column, tile);
  }
  if (column < width) cover_rows<1, 8>(0, rows, column, tile);
}

// For i < count: out(i) = in(i) * matrix, or += with Add. The matrix is height x width.
template <bool Add, class T, class In, class Out>
TREESKETCH_INLINE void multiply_each(Index count, In in, const T* matrix, Index height, Index width,
                                     Out out, Lookahead& ahead) {
  cover<T>(count, width, [&]<int Rows, int Vectors>(Index first, Index column) {
    const T* inputs[Rows];
    Vector<T> sums[Rows][Vectors];
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      inputs[r] = in(first + r);
      for (int v = 0; v < Vectors; ++v) sums[r][v] = Vector<T>{};
    }
    const char* upcoming = ahead.take(height, matrix);
    const T* line = matrix + column;
    for (Index h = 0; h < height; ++h, line += width) {
      Lookahead::fetch(upcoming, h);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        for (int v = 0; v < Vectors; ++v) sums[r][v] += inputs[r][h] * load(line + v * kLanes<T>);
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      T* to = out(first + r) + column;
      for (int v = 0; v < Vectors; ++v, to += kLanes<T>) {
        store(to, Add ? load(to) + sums[r][v] : sums[r][v]);
      }
    }
  });
}

// matrix += the sum over i < count of the outer product of left(i) and right(i).
template <class Left, class Right>
TREESKETCH_INLINE void add_outer_products(Index count, Left left, Right right, float* matrix,
                                          Index height, Index width, Lookahead& ahead) {
  // Every tile reads all of a chunk's vectors, which must stay in the first-level cache.
  constexpr Index kChunk = 48;
  for (Index begin = 0; begin < count; begin += kChunk) {
    const Index end = lesser(begin + kChunk, count);
    cover<float>(height, width, [&]<int Rows, int Vectors>(Index first, Index column) {
      const char* upcoming = ahead.take(end - begin, matrix);
      float* corner = matrix + first * width + column;
      Floats sums[Rows][Vectors];
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        for (int v = 0; v < Vectors; ++v) sums[r][v] = load(corner + r * width + v * kFloatLanes);
      }
      for (Index i = begin; i < end; ++i) {
        Lookahead::fetch(upcoming, i - begin);
        const float* factors = left(i) + first;
        const float* line = right(i) + column;
#pragma GCC unroll 8
        for (int r = 0; r < Rows; ++r) {
          for (int v = 0; v < Vectors; ++v) sums[r][v] += factors[r] * load(line + v * kFloatLanes);
        }
      }
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        for (int v = 0; v < Vectors; ++v) store(corner + r * width + v * kFloatLanes, sums[r][v]);
      }
    });
  }
}

// The lanes of a and b in turn, starting from lane First.
template <int First, int... Lane>
TREESKETCH_INLINE Floats interleave(Floats a, Floats b, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * kFloatLanes)...);
}

// `from` is height x width. `to` is width x stride, with zeros beyond the first `height` columns.
inline void transpose(const float* from, Index height, Index width, float* to, Index stride) {
  constexpr int kHalf = kFloatLanes / 2;
  constexpr auto kEveryLane = std::make_integer_sequence<int, kFloatLanes>{};
  for (Index row = 0; row < stride; row += kFloatLanes) {
    for (Index column = 0; column < width; column += kFloatLanes) {
      Floats tile[kFloatLanes], next[kFloatLanes];
#pragma GCC unroll 16
      for (int r = 0; r < kFloatLanes; ++r) {
        tile[r] = row + r < height ? load(from + (row + r) * width + column) : Floats{};
      }
#pragma GCC unroll 4
      for (int round = 0; round < __builtin_ctz(kFloatLanes); ++round) {
#pragma GCC unroll 8
        for (int r = 0; r < kHalf; ++r) {
          next[2 * r] = interleave<0>(tile[r], tile[r + kHalf], kEveryLane);
          next[2 * r + 1] = interleave<kHalf>(tile[r], tile[r + kHalf], kEveryLane);
        }
#pragma GCC unroll 16
        for (int r = 0; r < kFloatLanes; ++r) tile[r] = next[r];
      }
#pragma GCC unroll 16
      for (int r = 0; r < kFloatLanes; ++r) store(to + (column + r) * stride + row, tile[r]);
    }
  }
}

template <int Distance, class V, int... Lane>
TREESKETCH_INLINE V spread_max(V lanes, std::integer_sequence<int, Lane...> every_lane) {
  lanes = max(lanes, V(__builtin_shufflevector(lanes, lanes, (Lane ^ Distance)...)));
  if constexpr (Distance > 1) lanes = spread_max<Distance / 2>(lanes, every_lane);
  return lanes;
}
// The largest lane, in every lane.
template <class V, int Lanes = sizeof(V) / sizeof(V{}[0])>
TREESKETCH_INLINE V spread_max(V lanes) {
  return spread_max<Lanes / 2>(lanes, std::make_integer_sequence<int, Lanes>{});
}

// While one exists, numbers too small to matter become zero instead of slow.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  FlushDenormals(const FlushDenormals&) = delete;
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace
}  // namespace treesketch::simd
