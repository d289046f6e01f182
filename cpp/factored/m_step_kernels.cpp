// Expected counts of factored tables, and the factors that they give.
#include "factored/messages.hpp"
#include "factored/smoothing.hpp"

namespace treesketch {
namespace {

using simd::Floats;
using simd::load;
using simd::store;
using simd::Strided;

constexpr int kLanes = simd::kLanes<float>;
// No transition is less probable, so that messages stay far from underflow.
constexpr float kLeastTransition = 1e-9F;

// The blocks of one step.
struct Batch {
  // Calls visit(block, row, the row's kept states in `group`).
  template <class Visit>
  TREESKETCH_INLINE void for_each_row(int group, Visit visit) const {
    for (const RowBlock* block = blocks; block < blocks + count; ++block) {
      for (Index row = 0; row < block->count; ++row) {
        visit(*block, row, block->kept[group * kRowsPerBlock + row]);
      }
    }
  }

  // Calls visit(weight, belief, a kept state of the parent, its ratio), then end_row(weight).
  template <class Visit, class EndRow>
  TREESKETCH_INLINE void for_each_move(const TrainingTree& tree, const TrainingNode& node,
                                       Visit visit, EndRow end_row) const {
    const StateGroup& group = tree.groups[node.group];
    for_each_row(node.group, [&](const RowBlock& block, Index row, const KeptStates& kept) {
      const float* belief = block.belief(group, padded(node.states), row);
      const float weight = block.weights[row];
      if (group.parent < 0) {
        visit(weight, belief, 0, kept.ratios[0]);
      } else {
        const KeptStates& above = block.kept[group.parent * kRowsPerBlock + row];
        for (int i = 0; i < above.count; ++i)
          visit(weight, belief, above.states[i], kept.ratios[i]);
      }
      end_row(weight);
    });
  }

  const RowBlock* blocks;
  Index count;
};

TREESKETCH_INLINE void scale(float* values, Index count, float factor) {
  for (Index i = 0; i < count; ++i) values[i] *= factor;
}

TREESKETCH_INLINE void clear(float* values, Index count) {
  __builtin_memset(values, 0, count * sizeof(float));
}

void count_transitions(const TrainingTree& tree, const TrainingNode& node, Batch batch, float decay,
                       Scratch scratch) {
  const Index pitch = padded(node.states), size = node.parent_states * pitch;
  float* __restrict gradient = scratch.take(size);
  clear(gradient, size);
  const auto add = [&](float weight, const float* belief, Index above, float ratio) {
    float* to = gradient + above * pitch;
    const float factor = weight * ratio;
    for (Index h = 0; h < pitch; h += kLanes)
      store(to + h, load(to + h) + factor * load(belief + h));
  };
  batch.for_each_move(tree, node, add, [](float) {});
  float* __restrict counts = node.counts.transition;
  for (Index i = 0; i < size; ++i) {
    counts[i] = decay * counts[i] + gradient[i] * node.factors.transition[i];
  }
}

// Each row has a prior of `strength` counts, spread evenly.
void estimate_transition(const TrainingNode& node, float strength, float* __restrict transition) {
  const Index pitch = padded(node.states);
  for (Index above = 0; above < node.parent_states; ++above, transition += pitch) {
    const float* counts = node.counts.transition + above * pitch;
    Floats totals{};
    for (Index h = 0; h < pitch; h += kLanes) totals += load(counts + h);
    const float share = 1 / (simd::sum(totals) + strength);
    const float prior = simd::max(strength * share / node.states, kLeastTransition);
    for (Index h = 0; h < node.states; ++h) transition[h] = counts[h] * share + prior;
    for (Index h = node.states; h < pitch; ++h) transition[h] = 0;
  }
}

void count_values(const TrainingNode& node, int column, Batch batch, float decay) {
  const Index pitch = padded(node.states), link_pitch = padded(node.size);
  const Factors& counts = node.counts;
  scale(counts.emission, node.size * pitch, decay);
  scale(counts.link, node.link_values * link_pitch, decay);
  scale(counts.reciprocal, (node.link_values + 1) * pitch, decay);
  batch.for_each_row(node.group, [&](const RowBlock& block, Index row, const KeptStates& kept) {
    const Index value = block.cell(column, row), above = block.link_row(node, row);
    if (value == node.size) return;
    const float weight = block.weights[row];
    float *with_value = counts.emission + value * pitch,
          *with_parent = counts.reciprocal + above * pitch;
    for (int i = 0; i < kept.count; ++i) {
      const float share = weight * kept.shares[i];
      with_value[kept.states[i]] += share;
      with_parent[kept.states[i]] += share;
    }
    if (above < node.link_values) counts.link[above * link_pitch + value] += weight;
  });
}

// The emission and the link are fitted by iterative scaling: each in turn becomes the ratio of its
// counts to those expected without it. Both need the counts of (x_parent, h) over their normaliser.
const float* exposure_of(const TrainingNode& node, Scratch& scratch) {
  const Index size = (node.link_values + 1) * padded(node.states);
  float* __restrict exposure = scratch.take(size);
  for (Index i = 0; i < size; ++i)
    exposure[i] = node.counts.reciprocal[i] * node.factors.reciprocal[i];
  return exposure;
}

void estimate_emission(const TrainingNode& node, const float* exposure, const Smoothing& smoothing,
                       Scratch scratch, float* emission) {
  const Index size = node.size, pitch = padded(node.states);
  float* expected = scratch.take(size * pitch);
  clear(expected, size * pitch);
  simd::add_outer_products(node.link_values + 1, size, pitch,
                           Strided(node.factors.link, padded(size)), Strided(exposure, pitch),
                           Strided(expected, pitch));
  for (Index x = 0; x < size; ++x) scale(expected + x * pitch, pitch, node.margin[x]);
  const RatioSettings settings{smoothing.of[kEmissionWidth], 1, smoothing.of[kEmissionStrength], 1};
  smoothed_ratio(node.counts.emission, expected, {node.ranks, size}, {nullptr, node.states},
                 settings, scratch, emission);
  for (Index x = 0; x < size; ++x) {
    scale(emission + x * pitch, node.states, node.margin[x]);
    clear(emission + x * pitch + node.states, pitch - node.states);
  }
}

void estimate_link(const TrainingNode& node, const float* exposure, const Smoothing& smoothing,
                   Scratch scratch, float* link) {
  const Index size = node.size, pitch = padded(node.states), link_pitch = padded(size);
  float *transposed = scratch.take(pitch * link_pitch),
        *expected = scratch.take(node.link_values * link_pitch);
  simd::transpose(node.factors.emission, size, pitch, transposed, link_pitch);
  simd::multiply<false>(node.link_values, node.states, link_pitch, Strided(exposure, pitch),
                        Strided(transposed, link_pitch), Strided(expected, link_pitch));
  // The kernels start wide and halve, so that detail is resolved only where rows are dense.
  const RatioSettings settings{smoothing.of[kLinkWidth], 2, smoothing.of[kLinkStrength], 3};
  smoothed_ratio(node.counts.link, expected, {node.parent_ranks, node.link_values},
                 {node.ranks, size}, settings, scratch, link);
}

// Fills in the reciprocals of the normalisers.
void normalise(const TrainingNode& node, const Factors& factors) {
  const Index pitch = padded(node.states), link_rows = node.link_values + 1;
  simd::multiply<false>(link_rows, node.size, pitch, Strided(factors.link, padded(node.size)),
                        Strided(factors.emission, pitch), Strided(factors.reciprocal, pitch));
  for (Index i = 0; i < link_rows * pitch; i += kLanes) {
    const Floats total = load(factors.reciprocal + i);
    store(factors.reciprocal + i, total > 0 ? 1 / total : Floats{});
  }
}

void estimate_values(const TrainingNode& node, Scratch scratch) {
  const Factors& own = node.factors;
  const float* exposure = exposure_of(node, scratch);
  estimate_emission(node, exposure, node.smoothing, scratch, own.emission);
  if (node.link_values > 0) estimate_link(node, exposure, node.smoothing, scratch, own.link);
  normalise(node, own);
  if (node.link_values > 0) return;
  // Without a link the sweeps read the emission alone, so it takes in the normaliser.
  const Index pitch = padded(node.states);
  for (Index x = 0; x < node.size; ++x) {
    for (Index h = 0; h < pitch; ++h) own.emission[x * pitch + h] *= own.reciprocal[h];
  }
  for (Index h = 0; h < pitch; ++h) own.reciprocal[h] = 1;
}

// When one node's table changes, a row's probability changes by the posterior mean of the ratio of
// the two tables. These two functions return the sum of the logarithms of those means.
double transition_gain(const TrainingTree& tree, const TrainingNode& node, Batch batch,
                       const float* transition) {
  const Index pitch = padded(node.states);
  double gain = 0;
  Floats before{}, after{};
  const auto add = [&](float, const float* belief, Index above, float ratio) {
    for (Index h = 0; h < pitch; h += kLanes) {
      const Floats weighted = ratio * load(belief + h);
      before += weighted * load(node.factors.transition + above * pitch + h);
      after += weighted * load(transition + above * pitch + h);
    }
  };
  batch.for_each_move(tree, node, add, [&](float weight) {
    gain += weight * __builtin_logf(simd::sum(after) / simd::sum(before));
    before = after = Floats{};
  });
  return gain;
}

double value_gain(const TrainingNode& node, int column, Batch batch, const Factors& other) {
  const Index pitch = padded(node.states);
  const Factors& own = node.factors;
  double gain = 0;
  batch.for_each_row(node.group, [&](const RowBlock& block, Index row, const KeptStates& kept) {
    const Index value = block.cell(column, row), above = block.link_row(node, row);
    if (value == node.size || (above > 0 && above == node.link_values)) return;
    float mean = 0;
    for (int i = 0; i < kept.count; ++i) {
      const Index emitted = value * pitch + kept.states[i], from = above * pitch + kept.states[i];
      mean += kept.shares[i] * (other.emission[emitted] * other.reciprocal[from]) /
              (own.emission[emitted] * own.reciprocal[from]);
    }
    const Index pair = above * padded(node.size) + value;
    gain += block.weights[row] * __builtin_logf(mean * other.link[pair] / own.link[pair]);
  });
  return gain;
}

}  // namespace

template <>
void prepare_messages<simd::kLevel>(const TrainingNode& node, float* scratch) {
  transpose_transition(node, scratch);
}

template <>
void update_node<simd::kLevel>(const TrainingTree& tree, int number, const RowBlock* blocks,
                               Index block_count, float decay, float* scratch) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  const TrainingNode& node = tree.nodes[number];
  const Batch batch{blocks, block_count};
  if (node.has_transition) {
    count_transitions(tree, node, batch, decay, {scratch});
    estimate_transition(node, node.smoothing.of[kTransitionStrength], node.factors.transition);
    transpose_transition(node, scratch);
  }
  if (node.size > 1) {
    count_values(node, number, batch, decay);
    estimate_values(node, {scratch});
  }
}

template <>
void try_smoothing<simd::kLevel>(const TrainingTree& tree, int number, const RowBlock* blocks,
                                 Index block_count, const Smoothing& proposed, float* space,
                                 double* gains) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  const TrainingNode& node = tree.nodes[number];
  const Batch batch{blocks, block_count};
  for (int setting = 0; setting < kSettings; ++setting) gains[setting] = 0;
  if (node.has_transition) {
    estimate_transition(node, proposed.of[kTransitionStrength], space);
    gains[kTransitionStrength] = transition_gain(tree, node, batch, space);
  }
  if (node.size == 1) return;
  Scratch scratch{space};
  const Index pitch = padded(node.states), link_rows = node.link_values + 1;
  const float* exposure = exposure_of(node, scratch);
  float *emission = scratch.take(node.size * pitch), *reciprocal = scratch.take(link_rows * pitch),
        *link = scratch.take(link_rows * padded(node.size));
  for (Index x = 0; x < node.size; ++x) link[node.link_values * padded(node.size) + x] = 1;
  for (int part = 0; part < (node.link_values > 0 ? 2 : 1); ++part) {
    const bool is_link = part == 1;
    const Factors other{nullptr, is_link ? node.factors.emission : emission,
                        is_link ? link : node.factors.link, reciprocal};
    const auto gain_with = [&](const Smoothing& smoothing) {
      (is_link ? estimate_link : estimate_emission)(node, exposure, smoothing, scratch,
                                                    is_link ? link : emission);
      normalise(node, other);
      return value_gain(node, number, batch, other);
    };
    // Another round of scaling changes the factors even if no setting does.
    double unchanged = __builtin_nan("");
    const int first = is_link ? kLinkStrength : kEmissionStrength;
    for (int setting = first; setting < first + 2; ++setting) {
      if (proposed.of[setting] == node.smoothing.of[setting]) continue;
      if (__builtin_isnan(unchanged)) unchanged = gain_with(node.smoothing);
      Smoothing changed = node.smoothing;
      changed.of[setting] = proposed.of[setting];
      gains[setting] = gain_with(changed) - unchanged;
    }
  }
}

}  // namespace treesketch
