#include "latent/em.hpp"
#include "latent/products.hpp"

namespace treesketch {
namespace {

using simd::Floats;
using simd::load;
using simd::store;
using Bits = simd::Vector<std::int32_t>;

constexpr int kLanes = simd::kFloatLanes;
constexpr float kAlmostZero = 1e-37F;
constexpr double kLn2 = 0.693147180559945309417;

// The links that go through one block of a table.
struct Links {
  TREESKETCH_INLINE Index belief(Index i) const { return sources[i] + belief_shift; }
  TREESKETCH_INLINE Index message(Index i) const { return messages + i * message_stride; }

  Index block;
  Index count;
  bool is_first;  // of the blocks that add to these messages
  const Offset* sources;
  Index belief_shift;
  Index messages;
  Index message_stride;
};

template <class Visit>
TREESKETCH_INLINE void for_each_block(const LatentNode& node, const NodePlan& plan,
                                      const CircuitView& circuit, Visit visit) {
  const Index parent_pitch = pitch(node.parent_states);
  for (Offset g = 0; g < plan.groups; ++g) {
    const LinkGroup group = circuit.groups[plan.first_group + g];
    // A missing cell, whose code is the size, runs over all values from 0.
    const bool parent_missing = group.parent_cell == node.parent_size;
    const bool missing = group.cell == node.size;
    const Index parent_values = parent_missing ? node.parent_size : 1;
    const Index corner =
        (parent_missing ? 0 : group.parent_cell) * Index{node.size} + (missing ? 0 : group.cell);
    for (Index above = 0; above < parent_values; ++above) {
      for (Index value = 0; value < (missing ? node.size : 1); ++value) {
        visit(Links{.block = (corner + above * node.size + value) * block_size(node),
                    .count = group.links,
                    .is_first = value == 0,
                    .sources = circuit.sources + group.first_link,
                    .belief_shift = value * pitch(node.states),
                    .messages = group.messages + above * parent_pitch,
                    .message_stride = parent_values * parent_pitch});
      }
    }
  }
}

// Multiplies Count messages into every belief, and rescales it by a power of two. Returns the
// weighted sum of the exponents taken out.
template <int Count, bool IsFirst>
double absorb(const NodePlan plan, const CircuitView& circuit, Offset child, float* workspace) {
  const Pattern* patterns = circuit.patterns + plan.first_pattern;
  const Offset* factors = circuit.factors + plan.first_factor + child;
  double exponents = 0;
  for (Offset p = 0; p < plan.patterns; ++p, factors += plan.children) {
    const Pattern pattern = patterns[p];
    float* belief = workspace + pattern.belief;
    const float* messages[Count + 1];
    for (int c = 0; c < Count; ++c) messages[c] = workspace + factors[c];
    Floats largest{};
    for (Index i = 0; i < pattern.length; i += kLanes) {
      Floats product = IsFirst ? simd::splat(1.0F) : load(belief + i);
      for (int c = 0; c < Count; ++c) product *= load(messages[c] + i);
      largest = simd::max(largest, product);
      store(belief + i, product);
    }
    const Bits biased = Bits(simd::spread_max(largest)) >> 23;
    const auto scale = Floats((254 - biased) << 23);
    for (Index i = 0; i < pattern.length; i += kLanes) store(belief + i, load(belief + i) * scale);
    exponents += static_cast<double>(pattern.weight) * (biased[0] - 127);
  }
  return exponents;
}

double form_beliefs(const NodePlan& plan, const CircuitView& circuit, float* workspace) {
  constexpr decltype(&absorb<0, true>) kFirst[] = {
      absorb<0, true>, absorb<1, true>, absorb<2, true>, absorb<3, true>, absorb<4, true>};
  const Offset first = plan.children == 0 ? 0 : (plan.children - 1) % 4 + 1;
  double exponents = kFirst[first](plan, circuit, 0, workspace);
  for (Offset child = first; child < plan.children; child += 4) {
    exponents += absorb<4, false>(plan, circuit, child, workspace);
  }
  return exponents * kLn2;
}

// `scratch` mirrors the node's part of the workspace, with the beliefs' derivatives filled in and
// zeros for the inbox. Each message gets the posterior mass of the patterns that it is a factor of,
// divided by itself.
void share_posteriors(const NodePlan plan, const CircuitView& circuit, float* workspace,
                      float* scratch) {
  const Offset* factors = circuit.factors + plan.first_factor;
  for (Offset p = 0; p < plan.patterns; ++p, factors += plan.children) {
    const Pattern pattern = circuit.patterns[plan.first_pattern + p];
    for (Index i = 0; i < pattern.length; i += kLanes) {
      const Index at = pattern.belief + i;
      const Floats posterior = load(workspace + at) * load(scratch + (at - plan.inbox));
      for (Offset c = 0; c < plan.children; ++c) {
        float* mass = scratch + (factors[c] - plan.inbox) + i;
        store(mass, load(mass) + posterior);
      }
    }
  }
  float* inbox = workspace + plan.inbox;
  for (Index i = 0; i < plan.beliefs - plan.inbox; i += kLanes) {
    store(inbox + i, load(scratch + i) / (load(inbox + i) + kAlmostZero));
  }
}

}  // namespace

template <>
double send_up<simd::kLevel>(const BlockedTables& tables, const CircuitView& circuit,
                             float* workspace) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  double log_likelihood = 0;
  for (int k = tables.tree.count - 1; k >= 0; --k) {
    const LatentNode node = tables.tree.nodes[k];
    log_likelihood += form_beliefs(circuit.plans[k], circuit, workspace);
    for_each_block(node, circuit.plans[k], circuit, [&](const Links links) {
      const auto belief = [=](Index i) { return workspace + links.belief(i); };
      const auto message = [=](Index i) { return workspace + links.message(i); };
      const float* block = tables.entries + tables.starts[k] + links.block;
      const Index width = pitch(node.parent_states);
      if (links.is_first) {
        simd::multiply_each<false>(links.count, belief, block, node.states, width, message);
      } else {
        simd::multiply_each<true>(links.count, belief, block, node.states, width, message);
      }
    });
  }
  const NodePlan& top = circuit.plans[tables.tree.count];
  for (Offset p = 0; p < top.patterns; ++p) {
    const double likelihood = workspace[circuit.factors[top.first_factor + p]];
    log_likelihood += circuit.patterns[top.first_pattern + p].weight * __builtin_log(likelihood);
  }
  return log_likelihood;
}

template <>
void send_down<simd::kLevel>(const BlockedTables& tables, const CircuitView& circuit,
                             float* workspace, float* scratch) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  const NodePlan& top = circuit.plans[tables.tree.count];
  for (Offset p = 0; p < top.patterns; ++p) {
    float* message = workspace + circuit.factors[top.first_factor + p];
    message[0] = circuit.patterns[top.first_pattern + p].weight / message[0];
    for (int padding = 1; padding < pitch(1); ++padding) message[padding] = 0;
  }
  for (int k = 0; k < tables.tree.count; ++k) {
    const LatentNode node = tables.tree.nodes[k];
    const NodePlan plan = circuit.plans[k];
    if (node.is_leaf) continue;
    const Index length = plan.end - plan.inbox, width = pitch(node.states);
    __builtin_memset(scratch, 0, length * sizeof(float));
    float* transposed = scratch + length;
    for_each_block(node, plan, circuit, [&](const Links links) {
      const float* block = tables.entries + tables.starts[k] + links.block;
      simd::transpose(block, node.states, pitch(node.parent_states), transposed, width);
      simd::multiply_each<true>(
          links.count, [=](Index i) { return workspace + links.message(i); }, transposed,
          node.parent_states, width,
          [=](Index i) { return scratch + (links.belief(i) - plan.inbox); });
    });
    share_posteriors(plan, circuit, workspace, scratch);
  }
}

template <>
void add_gradient<simd::kLevel>(const LatentNode& node, const NodePlan& plan,
                                const CircuitView& circuit, const float* workspace,
                                float* gradient) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  for_each_block(node, plan, circuit, [&](const Links links) {
    simd::add_outer_products(
        links.count, [=](Index i) { return workspace + links.belief(i); },
        [=](Index i) { return workspace + links.message(i); }, gradient + links.block, node.states,
        pitch(node.parent_states));
  });
}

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

}  // namespace treesketch
