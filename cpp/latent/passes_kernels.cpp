#include <limits>
#include <type_traits>

#include "latent/passes.hpp"
#include "simd/elementary.hpp"
#include "simd/lanes.hpp"
#include "simd/products.hpp"

namespace treesketch {
namespace {

using simd::Floats;
using simd::load;
using simd::store;

constexpr int kLanes = simd::kLanes<float>;
constexpr float kAlmostZero = 1e-37F;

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

// Multiplies Count messages into every belief, and rescales it by a power of two.
template <int Count, bool IsFirst, class T>
void absorb(const NodePlan plan, const CircuitView& circuit, Offset child,
            const WorkspaceView<T> workspace) {
  using Vector = simd::Vector<T>;
  using Bits = simd::Vector<std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>>;
  constexpr int kFraction = std::numeric_limits<T>::digits - 1;
  constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  const Pattern* patterns = circuit.patterns + plan.first_pattern;
  const Offset* factors = circuit.factors + plan.first_factor + child;
  for (Offset p = 0; p < plan.patterns; ++p, factors += plan.children) {
    const Pattern pattern = patterns[p];
    T* belief = workspace.numbers + pattern.belief;
    int exponent = IsFirst ? 0 : workspace.exponents[pattern.belief / kPitchStep];
    const T* messages[Count + 1];
    for (int c = 0; c < Count; ++c) {
      messages[c] = workspace.numbers + factors[c];
      exponent += workspace.exponents[factors[c] / kPitchStep];
    }
    Vector largest{};
    for (Index i = 0; i < pattern.length; i += simd::kLanes<T>) {
      Vector product = IsFirst ? simd::splat(T{1}) : load(belief + i);
      for (int c = 0; c < Count; ++c) product *= load(messages[c] + i);
      largest = simd::max(largest, product);
      store(belief + i, product);
    }
    const Bits biased = Bits(simd::spread_max(largest)) >> kFraction;
    const auto scale = Vector((2 * kBias - biased) << kFraction);
    for (Index i = 0; i < pattern.length; i += simd::kLanes<T>) {
      store(belief + i, load(belief + i) * scale);
    }
    workspace.exponents[pattern.belief / kPitchStep] =
        exponent + static_cast<int>(biased[0]) - kBias;
  }
}

template <class T>
void form_beliefs(const NodePlan& plan, const CircuitView& circuit, WorkspaceView<T> workspace) {
  constexpr decltype(&absorb<0, true, T>) kFirst[] = {
      absorb<0, true>, absorb<1, true>, absorb<2, true>, absorb<3, true>, absorb<4, true>};
  const Offset first = plan.children == 0 ? 0 : (plan.children - 1) % 4 + 1;
  kFirst[first](plan, circuit, 0, workspace);
  for (Offset child = first; child < plan.children; child += 4) {
    absorb<4, false>(plan, circuit, child, workspace);
  }
}

template <class T>
void sweep_up(const BlockedTables<T>& tables, const CircuitView& circuit,
              const WorkspaceView<T> workspace, double* log_probs) {
  int* exponents = workspace.exponents;
  for (int k = tables.tree.count - 1; k >= 0; --k) {
    const LatentNode node = tables.tree.nodes[k];
    form_beliefs(circuit.plans[k], circuit, workspace);
    Lookahead ahead;
    if (k > 0) {
      const NodePlan& next = circuit.plans[k - 1];
      ahead.add(tables.entries + tables.starts[k - 1], tables.entries + tables.starts[k]);
      ahead.add(workspace.numbers + next.beliefs, workspace.numbers + next.end);
      ahead.add(workspace.numbers + next.outbox, workspace.numbers + next.outbox_end);
    }
    for_each_block(node, circuit.plans[k], circuit, [&](const Links links) {
      const auto belief = [=](Index i) { return workspace.numbers + links.belief(i); };
      const auto message = [=](Index i) { return workspace.numbers + links.message(i); };
      const Index width = pitch(node.parent_states);
      const simd::Strided block(tables.entries + tables.starts[k] + links.block, width);
      if (!links.is_first) {
        return simd::multiply<true>(links.count, node.states, width, belief, block, message, ahead);
      }
      simd::multiply<false>(links.count, node.states, width, belief, block, message, ahead);
      for (Index i = 0; i < links.count; ++i) {
        exponents[links.message(i) / kPitchStep] = exponents[links.sources[i] / kPitchStep];
      }
    });
  }
  const NodePlan& top = circuit.plans[tables.tree.count];
  for (Offset p = 0; p < top.patterns; ++p) {
    const Offset message = circuit.factors[top.first_factor + p];
    const int exponent = exponents[message / kPitchStep];
    log_probs[p] = __builtin_log(workspace.numbers[message]) + simd::kLn2 * exponent;
  }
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
void send_up<simd::kLevel>(const BlockedTables<float>& tables, const CircuitView& circuit,
                           WorkspaceView<float> workspace, double* log_probs) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  sweep_up(tables, circuit, workspace, log_probs);
}

template <>
void send_up_exactly<simd::kLevel>(const BlockedTables<double>& tables, const CircuitView& circuit,
                                   WorkspaceView<double> workspace, double* log_probs) {
  sweep_up(tables, circuit, workspace, log_probs);
}

template <>
void send_down<simd::kLevel>(const BlockedTables<float>& tables, const CircuitView& circuit,
                             float* workspace, float* scratch) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  const NodePlan& top = circuit.plans[tables.tree.count];
  for (Offset p = 0; p < top.patterns; ++p) {
    float* message = workspace + circuit.factors[top.first_factor + p];
    message[0] = circuit.weights[p] / message[0];
    for (int padding = 1; padding < pitch(1); ++padding) message[padding] = 0;
  }
  for (int k = 0; k < tables.tree.count; ++k) {
    const LatentNode node = tables.tree.nodes[k];
    const NodePlan plan = circuit.plans[k];
    if (node.is_leaf) continue;
    const Index length = plan.end - plan.inbox, width = pitch(node.states);
    __builtin_memset(scratch, 0, length * sizeof(float));
    float* transposed = scratch + length;
    Lookahead ahead;
    ahead.add(workspace + plan.inbox, workspace + plan.end);
    if (k + 1 < tables.tree.count) {
      ahead.add(tables.entries + tables.starts[k + 1], tables.entries + tables.starts[k + 2]);
    }
    for_each_block(node, plan, circuit, [&](const Links links) {
      const float* block = tables.entries + tables.starts[k] + links.block;
      simd::transpose(block, node.states, pitch(node.parent_states), transposed, width);
      simd::multiply<true>(
          links.count, node.parent_states, width,
          [=](Index i) { return workspace + links.message(i); }, simd::Strided(transposed, width),
          [=](Index i) { return scratch + (links.belief(i) - plan.inbox); }, ahead);
    });
    share_posteriors(plan, circuit, workspace, scratch);
  }
}

template <>
void add_gradient<simd::kLevel>(const LatentNode& node, const NodePlan& plan,
                                const CircuitView& circuit, const float* workspace, float* gradient,
                                Lookahead& ahead) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  for_each_block(node, plan, circuit, [&](const Links links) {
    const Index width = pitch(node.parent_states);
    simd::add_outer_products(
        links.count, node.states, width, [=](Index i) { return workspace + links.belief(i); },
        [=](Index i) { return workspace + links.message(i); },
        simd::Strided(gradient + links.block, width), ahead);
  });
}

}  // namespace treesketch
