#include "common/random.hpp"
#include "latent/beliefs.hpp"
#include "latent/circuit_draws.hpp"

namespace treesketch {
namespace {

constexpr Index kWords = kMaxCircuitRows / 64;

// A row needs a state drawn at a node only if it has a hole in that node's subtree.
void find_holes(const SweptCircuit& swept, Word* has_hole_below) {
  const Index words = ceil_div(swept.count, 64);
  for (int at = 0; at < swept.blocks.tree.count; ++at) {
    const Word* missing = swept.codes.missing(swept.node(at).column) + swept.first / 64;
    for (Index word = 0; word < words; ++word) has_hole_below[at * kWords + word] = missing[word];
  }
  for (int at = swept.blocks.tree.count - 1; at > 0; --at) {
    for (Index word = 0; word < words; ++word) {
      has_hole_below[swept.parent_of(at) * kWords + word] |= has_hole_below[at * kWords + word];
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

void draw_node(const SweptCircuit& swept, int at, std::uint64_t seed, const DrawScratch& scratch,
               Code* cells) {
  const LatentNode node = swept.node(at);
  const std::uint64_t key = random_bits<Word>(seed, node.column);
  swept.number_vectors(at);
  for (Index word = 0; word * 64 < swept.count; ++word) {
    for (Word rows = scratch.has_hole_below[at * kWords + word]; rows != 0; rows &= rows - 1) {
      const Index row = word * 64 + __builtin_ctzll(rows);
      const RowAtNode above = scratch.slots[node.parent_slot() * kMaxCircuitRows + row];
      const int pattern = swept.sender(at, swept.link_of(swept.message(at, above.pattern)));
      const double* belief = swept.workspace.numbers + swept.pattern(at, pattern).belief;
      const double* prior = swept.tables + node.table + above.state * node.width();
      const double unit = random_unit(key, swept.first + row);
      Index state = Index{cells[row]} * node.states;
      if (cells[row] == node.size) {
        state = pick(prior, unpadded(node, belief, scratch.unpadded.data()), node.width(), unit);
        cells[row] = static_cast<Code>(state / node.states);
      } else {
        state += pick(prior + state, belief, node.states, unit);
      }
      scratch.slots[node.slot * kMaxCircuitRows + row] = {pattern, static_cast<int>(state)};
    }
  }
}

}  // namespace

template <>
void draw_circuit<simd::kLevel>(const SweptCircuit& rows, std::uint64_t seed, DrawScratch& scratch,
                                const CodesView& out) {
  const LatentNodes& tree = rows.blocks.tree;
  find_holes(rows, scratch.has_hole_below.reserve(tree.count * kWords));
  scratch.unpadded.reserve(tree.widest);
  // The root's parent has one state, and a pattern for each distinct row.
  RowAtNode* top = scratch.slots.reserve(tree.slots * kMaxCircuitRows);
  for (Index row = 0; row < rows.count; ++row) top[row] = {rows.pattern_of_row[row], 0};
  alignas(64) Code cells[kMaxCircuitRows];
  for (int at = 0; at < tree.count; ++at) {
    const int column = rows.node(at).column;
    unpack_codes<simd::kLevel>(rows.codes, column, rows.first, rows.count, cells);
    draw_node(rows, at, seed, scratch, cells);
    pack_codes<simd::kLevel>(out, column, rows.first, rows.count, cells);
  }
}

}  // namespace treesketch
