#include "latent/em.hpp"
#include "simd/products.hpp"

namespace treesketch {
namespace {

using simd::Floats;
using simd::load;
using simd::store;

constexpr int kLanes = simd::kLanes<float>;
constexpr float kAlmostZero = 1e-20F;
constexpr float kLiftStrength = 5;

void shrink_rates(const LatentNode& node, const float* counts, const float* prior,
                  const float* base, float strength, float floor, float* table) {
  const Index width = pitch(node.parent_states), block = block_size(node);
  for (Index above = 0; above < node.parent_size; ++above, base += node.size) {
    for (Index column = 0; column < width; column += kLanes) {
      const Index first = above * node.size * block + column, end = first + node.size * block;
      Floats seen{}, total = simd::splat(kAlmostZero);
      for (Index i = first; i < end; i += width) seen += load(counts + i);
      for (Index value = 0, i = first; value < node.size; ++value) {
        const Floats factor = base[value] / (seen * base[value] + strength);
        for (int hidden = 0; hidden < node.states; ++hidden, i += width) {
          const Floats entry = (load(counts + i) + strength * load(prior + i)) * factor;
          store(table + i, entry);
          total += entry;
        }
      }
      const Floats scale = 1 / total;
      for (Index i = first; i < end; i += width) {
        store(table + i, load(table + i) * scale + floor);
      }
    }
  }
}

// For the counts under one value of the parent: how many each of its hidden states has `seen`, and
// by what factor each value is more common than the `shared` distribution expects.
void find_lifts(const LatentNode& node, const float* counts, const float* shared, float* seen,
                float* lifts) {
  const Index width = pitch(node.parent_states), block = block_size(node);
  for (Index column = 0; column < width; column += kLanes) {
    Floats total{};
    for (Index i = column; i < node.size * block; i += width) total += load(counts + i);
    store(seen + column, total);
  }
  for (Index value = 0; value < node.size; ++value) {
    Floats observed{}, expected{};
    for (Index row = value * block; row < (value + 1) * block; row += width) {
      for (Index column = 0; column < width; column += kLanes) {
        observed += load(counts + row + column);
        expected += load(seen + column) * load(shared + row + column);
      }
    }
    lifts[value] = (simd::sum(observed) + kLiftStrength) / (simd::sum(expected) + kLiftStrength);
  }
}

// The distributions of those counts, plus `prior_rows` more that follow the lifted shared
// distribution.
void smooth_towards(const LatentNode& node, const float* counts, const float* shared,
                    const float* seen, const float* lifts, float prior_rows, float* table) {
  const Index width = pitch(node.parent_states);
  for (Index column = 0; column < width; column += kLanes) {
    Floats total = simd::splat(kAlmostZero);
    for (Index value = 0, i = column; value < node.size; ++value) {
      for (int h = 0; h < node.states; ++h, i += width) total += lifts[value] * load(shared + i);
    }
    const Floats scale = 1 / (load(seen + column) + prior_rows);
    for (Index value = 0, i = column; value < node.size; ++value) {
      const Floats share = prior_rows * lifts[value] / total;
      for (int h = 0; h < node.states; ++h, i += width) {
        store(table + i, (load(counts + i) + share * load(shared + i)) * scale + kSmallestEntry);
      }
    }
  }
}

}  // namespace

template <>
void blend_counts<simd::kLevel>(Index size, StepSizes step, const float* table, float* gradient,
                                float* running, float* average) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  for (Index i = 0; i < size; i += kLanes) {
    const Floats counts = load(gradient + i) * load(table + i) * step.scale;
    store(gradient + i, Floats{});
    store(running + i, load(running + i) * (1 - step.running) + counts * step.running);
    store(average + i, load(average + i) * (1 - step.average) + counts * step.average);
  }
}

template <>
void estimate_table<simd::kLevel>(const LatentNode& node, const float* counts, const float* prior,
                                  const float* base, float strength, float* table) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  shrink_rates(node, counts, prior, base, strength, kSmallestEntry, table);
}

template <>
void estimate_tied_table<simd::kLevel>(const LatentNode& node, const float* counts,
                                       const float* prior, const float* base, float strength,
                                       float tie, float* scratch, float* table) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  const Index width = pitch(node.parent_states), length = node.size * block_size(node);
  float *pooled = scratch, *shared = scratch + length;
  for (Index i = 0; i < length; ++i) pooled[i] = 0;
  for (Index first = 0; first < node.parent_size * length; first += length) {
    for (Index i = 0; i < length; i += kLanes)
      store(pooled + i, load(pooled + i) + load(counts + first + i));
  }
  LatentNode pooled_node = node;
  pooled_node.parent_size = 1;
  // Without a floor, so that the lanes of padding stay empty.
  shrink_rates(pooled_node, pooled, prior, base, strength, 0, shared);

  float *seen = scratch + 2 * length, *lifts = seen + width;
  for (Index first = 0; first < node.parent_size * length; first += length) {
    find_lifts(node, counts + first, shared, seen, lifts);
    smooth_towards(node, counts + first, shared, seen, lifts, tie * node.size, table + first);
  }
}

}  // namespace treesketch
