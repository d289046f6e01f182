// The shape of a latent tree with factored tables.
//
// A node has a value x and a hidden state h. Given its parent's, their probability is
//
//     transition[h_parent, h] * emission[x, h] * link[x_parent, x] / normaliser[x_parent, h].
//
// A node without a transition shares its parent's hidden state. One without a link ignores its
// parent's value.
#pragma once

#include <span>
#include <vector>

#include "common/tree.hpp"

namespace treesketch {

inline constexpr int kMaxFactoredStates = 1024;

// Rows of tables are padded with zeros to whole vectors.
TREESKETCH_INLINE constexpr Index padded(Index count) { return round_up(count, 16); }

struct FactoredNode {
  int parent;  // -1 at the root, whose parent counts as having one state
  int size;
  int states;
  int parent_states;
  int link_values;  // the parent's size, or 0 without a link
  bool has_transition;
  bool links_children;  // some child's link reads this node's value
  // Where the node's factors start in the three flat, unpadded arrays.
  Index transition_start, emission_start, link_start;
};

template <class T>
struct FlatFactors {
  std::span<T> transitions, emissions, links;
};

struct FactoredShape {
  // `own_states` is 0 for a node that shares its parent's state.
  FactoredShape(std::vector<int> parents, std::vector<int> node_sizes,
                std::span<const int> own_states, std::span<const int> is_linked);

  // Throws unless rows with these sizes fit.
  void check(const std::vector<int>& row_sizes) const;

  Tree tree;
  std::vector<int> sizes;
  std::vector<FactoredNode> nodes;
  Index transitions = 0, emissions = 0, links = 0;  // entries in all
};

}  // namespace treesketch
