#include "common/random.hpp"
#include "latent/circuit_queries.hpp"
#include "latent/pick.hpp"

namespace treesketch {
namespace {

// A row needs a state drawn at a node only if it has a hole in that node's subtree.
void find_holes(const CircuitDraw& draw) {
  const Index words = ceil_div(draw.count, 64);
  for (int column = 0; column < draw.tree.count; ++column) {
    const Word* missing = draw.known.missing(column) + draw.first / 64;
    for (Index word = 0; word < words; ++word) {
      draw.has_hole_below[column * kCircuitWords + word] = missing[word];
    }
  }
  for (int i = draw.tree.count - 1; i > 0; --i) {
    const LatentNode& node = draw.tree.nodes[i];
    for (Index word = 0; word < words; ++word) {
      draw.has_hole_below[node.parent * kCircuitWords + word] |=
          draw.has_hole_below[node.column * kCircuitWords + word];
    }
  }
}

// Notes which of the node's patterns sent each of its messages.
void trace_messages(const CircuitDraw& draw, const LatentNode& node, const NodePlan& plan) {
  const CircuitView& circuit = draw.circuit;
  for (Offset p = 0; p < plan.patterns; ++p) {
    const Offset belief = circuit.patterns[plan.first_pattern + p].belief;
    draw.pattern_at[belief / kPitchStep] = static_cast<Code>(p);
  }
  for (Offset g = 0; g < plan.groups; ++g) {
    const LinkGroup& group = circuit.groups[plan.first_group + g];
    const Index values = group.parent_cell == node.parent_size ? node.parent_size : 1;
    for (Index link = 0; link < group.links; ++link) {
      const Index message = group.messages + link * values * pitch(node.parent_states);
      const Offset belief = circuit.sources[group.first_link + link];
      draw.pattern_at[message / kPitchStep] = draw.pattern_at[belief / kPitchStep];
    }
  }
}

// The belief of a missing cell, without the padding between its values.
TREESKETCH_INLINE const double* unpadded(const LatentNode& node, const double* belief,
                                         double* spare) {
  if (pitch(node.states) == node.states) return belief;
  for (Index value = 0; value < node.size; ++value) {
    for (Index hidden = 0; hidden < node.states; ++hidden) {
      spare[value * node.states + hidden] = belief[value * pitch(node.states) + hidden];
    }
  }
  return spare;
}

void draw_node(const CircuitDraw& draw, int position, std::uint64_t seed, Code* cells) {
  const LatentNode node = draw.tree.nodes[position];
  const NodePlan& plan = draw.circuit.plans[position];
  const NodePlan& parent =
      draw.circuit.plans[node.parent < 0 ? draw.tree.count : draw.position[node.parent]];
  trace_messages(draw, node, plan);
  const Offset* messages =
      draw.circuit.factors + parent.first_factor + draw.sibling_rank[node.column];
  const std::uint64_t key = random_bits<Word>(seed, node.column);
  for (Index word = 0; word * 64 < draw.count; ++word) {
    Word rows = draw.has_hole_below[node.column * kCircuitWords + word];
    for (; rows != 0; rows &= rows - 1) {
      const Index row = word * 64 + __builtin_ctzll(rows);
      const RowAtNode above = draw.slots[node.parent_slot() * kMaxCircuitRows + row];
      const int pattern =
          draw.pattern_at[messages[Index{above.pattern} * parent.children] / kPitchStep];
      const double* belief =
          draw.workspace + draw.circuit.patterns[plan.first_pattern + pattern].belief;
      const double* prior = draw.tables + node.table + above.state * node.width();
      const double unit = random_unit(key, draw.first + row);
      Index state = Index{cells[row]} * node.states;
      if (cells[row] == node.size) {
        state = pick(prior, unpadded(node, belief, draw.spare), node.width(), unit);
        cells[row] = static_cast<Code>(state / node.states);
      } else {
        state += pick(prior + state, belief, node.states, unit);
      }
      draw.slots[node.slot * kMaxCircuitRows + row] = {pattern, static_cast<int>(state)};
    }
  }
}

}  // namespace

template <>
void draw_circuit<simd::kLevel>(const CircuitDraw& draw, std::uint64_t seed, const CodesView& out) {
  find_holes(draw);
  // The root's parent has one state, and a pattern for each distinct row.
  for (Index row = 0; row < draw.count; ++row) draw.slots[row] = {draw.pattern_of_row[row], 0};
  alignas(64) Code cells[kMaxCircuitRows];
  for (int i = 0; i < draw.tree.count; ++i) {
    const int column = draw.tree.nodes[i].column;
    unpack_codes<simd::kLevel>(draw.known, column, draw.first, draw.count, cells);
    draw_node(draw, i, seed, cells);
    pack_codes<simd::kLevel>(out, column, draw.first, draw.count, cells);
  }
}

}  // namespace treesketch
