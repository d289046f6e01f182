#include "latent/em.hpp"
#include "latent/products.hpp"

namespace treesketch {
namespace {

using simd::Floats;
using simd::load;
using simd::store;

constexpr int kLanes = simd::kFloatLanes;
constexpr float kAlmostZero = 1e-37F;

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
        store(table + i, load(table + i) * scale + kSmallestEntry);
      }
    }
  }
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
  LatentNode blind = node;
  blind.parent_size = 1;
  estimate_table<simd::kLevel>(blind, pooled, prior, base, strength, shared);

  const float lent = tie * node.size;
  for (Index above = 0; above < node.parent_size; ++above, counts += length, table += length) {
    for (Index column = 0; column < width; column += kLanes) {
      Floats total = simd::splat(lent);
      for (Index i = column; i < length; i += width) total += load(counts + i);
      const Floats scale = 1 / total;
      for (Index i = column; i < length; i += width) {
        store(table + i, (load(counts + i) + lent * load(shared + i)) * scale + kSmallestEntry);
      }
    }
  }
}

}  // namespace treesketch
