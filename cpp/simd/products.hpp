// Dense products of floats or doubles, tiled for the registers.
//
// A matrix is passed as a function from a row's number to its first entry, so rows may be strided
// (see `Strided`) or scattered. Rows of a result or a right factor are read and written in whole
// vectors, so they need room for `width` rounded up to one. A stride that is a multiple of 1,024
// bytes crowds a few cache sets: add a vector to it.
#pragma once

#include <type_traits>
#include <utility>

#include "simd/lookahead.hpp"
#include "simd/vectors.hpp"

namespace treesketch::simd {
namespace {

template <class T>
struct Strided {
  TREESKETCH_INLINE Strided(T* first, Index step) : data(first), stride(step) {}
  TREESKETCH_INLINE T* operator()(Index row) const { return data + row * stride; }

  T* data;
  Index stride;
};

// out(i)[j] = the sum over t in [begin, end) of left(i, t) * right(t)[j], or += with Add.
template <bool Add, class Left, class Right, class Out, class Ahead>
struct TiledProduct {
  using T = std::remove_pointer_t<std::invoke_result_t<Out, Index>>;
  static constexpr int kWidest = kRegisters >= 32 ? 4 : 3;

  // Covers the result with panels of up to `kWidest` vectors.
  TREESKETCH_INLINE void run(Index height, Index width) const {
    for (Index column = 0; column < width;) {
      const Index remaining = ceil_div(width - column, kLanes<T>);
      // A panel of one vector loads as often as it multiplies, so none is left for last.
      const Index vectors = remaining == kWidest + 1 ? kWidest - 1 : lesser(remaining, kWidest);
      panel<kWidest>(height, column, vectors);
      column += vectors * kLanes<T>;
    }
  }

  template <int Vectors>
  TREESKETCH_INLINE void panel(Index height, Index column, Index vectors) const {
    if constexpr (Vectors > 1) {
      if (vectors < Vectors) return panel<Vectors - 1>(height, column, vectors);
    }
    // The registers hold the sums, one row of the right factor and one entry of the left.
    tiles<lesser(8, (kRegisters - Vectors - 1) / Vectors), Vectors>(0, height, column);
  }

  template <int Rows, int Vectors>
  TREESKETCH_INLINE void tiles(Index row, Index height, Index column) const {
    for (; row + Rows <= height; row += Rows) tile<Rows, Vectors>(row, column);
    if constexpr (Rows > 1) tiles<(Rows > 4 ? 4 : Rows / 2), Vectors>(row, height, column);
  }

  template <int Rows, int Vectors>
  TREESKETCH_INLINE void tile(Index row, Index column) const {
    Vector<T> sums[Rows][Vectors];
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = Vector<T>{};
    const char* upcoming = ahead.take(end - begin, out(row));
    for (Index t = begin; t < end; ++t) {
      ahead.fetch(upcoming, t - begin);
      Vector<T> factors[Vectors];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) factors[v] = load(right(t) + column + v * kLanes<T>);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        const auto factor = left(row + r, t);
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) sums[r][v] += factor * factors[v];
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      T* to = out(row + r) + column;
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v, to += kLanes<T>) {
        store(to, Add ? load(to) + sums[r][v] : sums[r][v]);
      }
    }
  }

  Index begin, end;
  Left left;
  Right right;
  Out out;
  Ahead& ahead;
};

// out = in * matrix, or += with Add. `in` is count x height, and `matrix` is height x width.
template <bool Add, class In, class Matrix, class Out, class Ahead = NoLookahead>
TREESKETCH_INLINE void multiply(Index count, Index height, Index width, In in, Matrix matrix,
                                Out out, Ahead&& ahead = {}) {
  const auto left = [=](Index i, Index t) { return in(i)[t]; };
  TiledProduct<Add, decltype(left), Matrix, Out, Ahead>{0, height, left, matrix, out, ahead}.run(
      count, width);
}

// matrix += left' * right. `left` is count x height, and `right` is count x width.
template <class Left, class Right, class Matrix, class Ahead = NoLookahead>
TREESKETCH_INLINE void add_outer_products(Index count, Index height, Index width, Left left,
                                          Right right, Matrix matrix, Ahead&& ahead = {}) {
  // Every tile reads all of a chunk's rows, which should stay in the first-level cache. A shorter
  // chunk would spend its time on loading and storing the matrix.
  const Index chunk = height + width <= 64 ? 192 : 48;
  const auto transposed = [=](Index i, Index t) { return left(t)[i]; };
  for (Index begin = 0; begin < count; begin += chunk) {
    TiledProduct<true, decltype(transposed), Right, Matrix, Ahead>{
        begin, lesser(begin + chunk, count), transposed, right, matrix, ahead}
        .run(height, width);
  }
}

// The lanes of a and b in turn, starting from lane First.
template <int First, int... Lane>
TREESKETCH_INLINE Floats interleave(Floats a, Floats b, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * kLanes<float>)...);
}

// `from` is height x width. `to` is width x stride, with zeros beyond the first `height` columns.
inline void transpose(const float* from, Index height, Index width, float* to, Index stride) {
  constexpr int kHalf = kLanes<float> / 2;
  constexpr auto kEveryLane = std::make_integer_sequence<int, kLanes<float>>{};
  for (Index row = 0; row < stride; row += kLanes<float>) {
    for (Index column = 0; column < width; column += kLanes<float>) {
      Floats tile[kLanes<float>], next[kLanes<float>];
#pragma GCC unroll 16
      for (int r = 0; r < kLanes<float>; ++r) {
        tile[r] = row + r < height ? load(from + (row + r) * width + column) : Floats{};
      }
#pragma GCC unroll 4
      for (int round = 0; round < __builtin_ctz(2 * kHalf); ++round) {
#pragma GCC unroll 8
        for (int r = 0; r < kHalf; ++r) {
          next[2 * r] = interleave<0>(tile[r], tile[r + kHalf], kEveryLane);
          next[2 * r + 1] = interleave<kHalf>(tile[r], tile[r + kHalf], kEveryLane);
        }
#pragma GCC unroll 16
        for (int r = 0; r < kLanes<float>; ++r) tile[r] = next[r];
      }
#pragma GCC unroll 16
      for (int r = 0; r < kLanes<float>; ++r) store(to + (column + r) * stride + row, tile[r]);
    }
  }
}

// While one exists, numbers too small to matter become zero instead of slow. Arm processors have
// no such penalty.
class [[maybe_unused]] FlushDenormals {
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
