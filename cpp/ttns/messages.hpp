// Messages between the cores of a network, for a pack of rows. Included by kernels only.
#pragma once

#include "simd/elementary.hpp"
#include "simd/lanes.hpp"
#include "simd/look_up.hpp"
#include "ttns/sweep.hpp"

namespace treesketch::simd {
namespace {

// Brings the largest entry of each row into [1, 2), and returns the exponent taken out.
template <int Width>
TREESKETCH_INLINE Pack<Longs, Width> rescale(Pack<Doubles, Width>* message, int length) {
  Pack<Doubles, Width> largest{};
  for (int i = 0; i < length; ++i)
    TREESKETCH_EACH(v) largest[v] = max(largest[v], magnitude(message[i][v]));
  Pack<Longs, Width> exponent;
  TREESKETCH_EACH(v) exponent[v] = exponent_of(largest[v]);
  for (int i = 0; i < length; ++i)
    TREESKETCH_EACH(v) message[i][v] *= inverse_power(exponent[v]);
  return exponent;
}

template <int Width>
struct Messages {
  using Reals = Pack<Doubles, Width>;
  using Indices = Pack<Longs, Width>;

  // The Kronecker product of the messages that arrive at a node, but for that along `open`.
  TREESKETCH_INLINE const Reals* arriving(const SweepNode& node, int open, Index& length) const {
    const Reals* product = &one;
    length = 1;
    for (int axis = 0; axis < node.degree; ++axis) {
      if (axis == open) continue;
      const Reals* next = kept + node.bonds[axis].message;
      const int rank = node.bonds[axis].rank;
      if (product == &one) {
        product = next;
      } else {
        // Backwards, so that it can grow in place.
        for (Index i = length - 1; i >= 0; --i) {
          const Reals factor = product[i];
          for (int j = 0; j < rank; ++j)
            TREESKETCH_EACH(v) spare[i * rank + j][v] = factor[v] * next[j][v];
        }
        product = spare;
      }
      length *= rank;
    }
    return product;
  }

  // The message that leaves along `open`, each row using its own slice of the core.
  Indices send(const SweepNode& node, int open, const Indices& slice, Reals* out) const {
    Index length = 0;
    const Reals* others = arriving(node, open, length);
    Index inner = 1;
    for (int axis = open + 1; axis < node.degree; ++axis) inner *= node.bonds[axis].rank;
    const int rank = node.bonds[open].rank;
    const Index stride = node.size + 1;
    const Indices index = slice;
    with_length(node.size + 1, [&]<int Length>() {
      for (int o = 0; o < rank; ++o) {
        Reals total{};
        const double* entry = node.core + o * inner * stride;
        for (Index i = 0, run = 0; i < length; ++i, entry += stride) {
          const LookUp<Length, PaddedTable> by_slice({entry});
          TREESKETCH_EACH(v) total[v] += by_slice[index[v]] * others[i][v];
          if (++run == inner) {
            run = 0;
            entry += (rank - 1) * inner * stride;
          }
        }
        out[o] = total;
      }
    });
    return rescale(out, rank);
  }

  // out[x] = Σ_i table[x * by_value + i * by_entry] * weights[i]
  TREESKETCH_INLINE static void weigh(const double* table, Index by_value, Index by_entry,
                                      const Reals* weights, Index length, int values, Reals* out) {
    for (int x = 0; x < values; ++x) {
      Reals total{};
      for (Index i = 0; i < length; ++i) {
        const double entry = table[x * by_value + i * by_entry];
        TREESKETCH_EACH(v) total[v] += entry * weights[i][v];
      }
      out[x] = total;
    }
  }

  Reals* kept;
  Reals* spare;
  Reals one;
};

// Scales each row to sum to 1, or to zeros where it cannot; returns where it could.
template <int Width>
TREESKETCH_INLINE Pack<Longs, Width> normalise(Pack<Doubles, Width>* distribution, int values) {
  Pack<Doubles, Width> total{};
  for (int x = 0; x < values; ++x)
    TREESKETCH_EACH(v) total[v] += distribution[x][v];
  Pack<Longs, Width> sound;
  TREESKETCH_EACH(v) {
    sound[v] = magnitude(total[v]) > 1e-290;
    total[v] = sound[v] ? 1 / total[v] : Doubles{};
  }
  for (int x = 0; x < values; ++x)
    TREESKETCH_EACH(v) distribution[x][v] *= total[v];
  return sound;
}

}  // namespace
}  // namespace treesketch::simd
