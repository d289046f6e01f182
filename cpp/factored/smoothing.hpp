// Ratios of observed to expected counts, smoothed along the order of a number column's cells.
// Included by kernels only.
#pragma once

#include "factored/training.hpp"
#include "simd/products.hpp"

namespace treesketch {
namespace {

// Hands out consecutive pieces of scratch space. A copy starts where the original stands.
struct Scratch {
  TREESKETCH_INLINE float* take(Index size) { return (next += padded(size)) - padded(size); }

  float* next;
};

// The triweight kernel (1 - u^2)^3 between the ranks of a column's categories, as a banded matrix.
// Without ranks it is the identity.
class RankKernel {
 public:
  RankKernel(const float* ranks, Index size, float radius, Scratch& scratch) : size_(size) {
    for (Index first = 0; ranks != nullptr && first < size; first += kKernelTile) {
      Tile& tile = tiles_[tile_count_++];
      const Index last = lesser(first + kKernelTile, size) - 1;
      for (tile.begin = first; tile.begin > 0 && ranks[first] - ranks[tile.begin - 1] < radius;) {
        --tile.begin;
      }
      for (tile.end = last + 1; tile.end < size && ranks[tile.end] - ranks[last] < radius;) {
        ++tile.end;
      }
      alignas(64) float centres[kKernelTile];
      for (Index i = 0; i < kKernelTile; ++i) centres[i] = ranks[lesser(first + i, last)] / radius;
      tile.weights = scratch.take((tile.end - tile.begin) * kKernelTile);
      for (Index j = tile.begin; j < tile.end; ++j) {
        for (Index i = 0; i < kKernelTile; i += simd::kLanes<float>) {
          const simd::Floats u = simd::load(centres + i) - ranks[j] / radius;
          const simd::Floats inside = simd::max(1 - u * u, simd::Floats{});
          simd::store(tile.weights + (j - tile.begin) * kKernelTile + i, inside * inside * inside);
        }
      }
    }
  }

  bool is_identity() const { return tile_count_ == 0; }

  // Smooths a matrix with one row for each category. Returns `out`, or `in` if nothing changes.
  const float* down(const float* in, Index pitch, float* out) const {
    if (is_identity()) return in;
    __builtin_memset(out, 0, size_ * pitch * sizeof(float));
    for (Index t = 0; t < tile_count_; ++t) {
      const Tile& tile = tiles_[t];
      simd::add_outer_products(tile.end - tile.begin, lesser(kKernelTile, size_ - t * kKernelTile),
                               pitch, simd::Strided(tile.weights, kKernelTile),
                               simd::Strided(in + tile.begin * pitch, pitch),
                               simd::Strided(out + t * kKernelTile * pitch, pitch));
    }
    return out;
  }

  // The same for a matrix with one column for each category.
  const float* across(const float* in, Index height, float* out) const {
    if (is_identity()) return in;
    const Index pitch = padded(size_);
    for (Index t = 0; t < tile_count_; ++t) {
      const Tile& tile = tiles_[t];
      simd::multiply<false>(
          height, tile.end - tile.begin, lesser(kKernelTile, pitch - t * kKernelTile),
          simd::Strided(in + tile.begin, pitch), simd::Strided(tile.weights, kKernelTile),
          simd::Strided(out + t * kKernelTile, pitch));
    }
    return out;
  }

 private:
  struct Tile {
    Index begin, end;  // the categories within the radius of the tile's
    float* weights;    // (end - begin) x kKernelTile
  };

  Index size_;
  Index tile_count_ = 0;
  Tile tiles_[kMostOrderedCategories / kKernelTile] = {};
};

// Each round takes back more bias, and costs as much as the first.
inline constexpr int kSmoothingRounds = 4;
// Ratios stay within this factor of 1, so that four factors multiply within float32's range.
inline constexpr float kLargestRatio = 1e6F;

TREESKETCH_INLINE simd::Floats bounded(simd::Floats ratio) {
  return simd::min(simd::max(ratio, simd::splat(1 / kLargestRatio)), simd::splat(kLargestRatio));
}

// The rows or the columns of a matrix of counts. Without ranks, nothing is smoothed along it.
struct Axis {
  const float* ranks;
  Index size;
};

struct RatioSettings {
  float radius;    // of the last round's kernel
  float widening;  // each earlier round's radius over the next one's
  // Prior counts: for the ratio, and for each later round's correction to it.
  float strength, correction_strength;
};

// Estimates observed / expected for each entry, shrunk towards 1. Overwrites `expected`.
//
// Along an order both are smoothed first, which flattens peaks. Further rounds on what is still
// unexplained take that bias back (the multiplicative correction of Jones, Linton and Nielsen).
inline void smoothed_ratio(const float* observed, float* expected, Axis rows, Axis columns,
                           RatioSettings settings, Scratch scratch, float* ratio) {
  const Index pitch = padded(columns.size), size = rows.size * pitch;
  float* spaces[] = {scratch.take(size), scratch.take(size), scratch.take(size)};
  const int rounds = rows.ranks == nullptr && columns.ranks == nullptr ? 1 : kSmoothingRounds;
  const float* top = nullptr;
  for (int round = 0; round < rounds; ++round) {
    Scratch local = scratch;
    float radius = settings.radius;
    for (int later = round + 1; later < rounds; ++later) radius *= settings.widening;
    const RankKernel of_rows(rows.ranks, rows.size, radius, local),
        of_columns(columns.ranks, columns.size, radius, local);
    const auto smoothed = [&](const float* counts, float* out) {
      float* between = of_columns.is_identity() ? out : spaces[2];
      return of_columns.across(of_rows.down(counts, pitch, between), rows.size, out);
    };
    if (round == 0 || settings.widening != 1) top = smoothed(observed, spaces[0]);
    const float* bottom = smoothed(expected, spaces[1]);
    const float prior = round == 0 ? settings.strength : settings.correction_strength;
    for (Index i = 0; i < size; i += simd::kLanes<float>) {
      const simd::Floats factor = (simd::load(top + i) + prior) / (simd::load(bottom + i) + prior);
      simd::store(ratio + i, bounded(round == 0 ? factor : factor * simd::load(ratio + i)));
      simd::store(expected + i, factor * simd::load(expected + i));
    }
  }
}

}  // namespace
}  // namespace treesketch
