// The layout of tables for circuits. A node has a block for each (parent's value, value), with a
// row for each hidden state and the parent's hidden states along the vector lanes.
#pragma once

#include "common/parallel.hpp"
#include "latent/shape.hpp"

namespace treesketch {

// Vectors over hidden states are padded to a multiple of this.
inline constexpr int kPitchStep = 16;

TREESKETCH_INLINE constexpr int pitch(int states) {
  return static_cast<int>(round_up(states, kPitchStep));
}
TREESKETCH_INLINE Index block_size(const LatentNode& node) {
  return Index{node.states} * pitch(node.parent_states);
}

template <class T>
struct BlockedTables {
  LatentNodes tree;
  const Index* starts;  // for each node, in the tree's order
  const T* entries;
};

// Where each node's blocks start, and where the last one's end.
std::vector<Index> block_starts(const LatentShape& shape);

// Calls visit(index in the plain layout, index in the blocks) for every entry.
template <class Visit>
void for_each_entry(const LatentShape& shape, const std::vector<Index>& starts, Visit visit) {
  parallel_for(shape.tree.size(), 2.0 * shape.entries, [&](Index k, int) {
    const LatentNode node = shape.nodes[k];
    const Index stride = pitch(node.parent_states);
    Index plain = node.table;
    for (Index above = 0; above < node.parent_size; ++above) {
      for (Index hidden = 0; hidden < node.parent_states; ++hidden) {
        Index blocked = starts[k] + above * node.width() * stride + hidden;
        for (Index s = 0; s < node.width(); ++s, blocked += stride) visit(plain++, blocked);
      }
    }
  });
}

}  // namespace treesketch
