// The shape of a latent tree, in a form that kernels can read.
//
// A node's state is the pair (value, hidden state), numbered value * states + hidden state. Its
// table has a row for each state of the parent and a column for each state of its own.
#pragma once

#include <span>
#include <vector>

#include "common/tree.hpp"

namespace treesketch {

struct LatentNode {
  int column;
  int size;
  int states;
  int parent;  // a column, or -1 at the root, whose parent counts as having one state
  int parent_size;
  int parent_states;
  bool is_leaf;
  bool is_last_child;
  // A sweep holds a node's rows only while some of its children are done and others are not, so a
  // few slots serve the whole tree. The last child shares its parent's.
  int slot;
  Index table;        // where its table starts
  Index first_state;  // in a list of all nodes' states

  TREESKETCH_INLINE Index height() const { return Index{parent_size} * parent_states; }
  TREESKETCH_INLINE Index width() const { return Index{size} * states; }
  TREESKETCH_INLINE int parent_slot() const { return is_last_child ? slot : slot - 1; }
};

// What a kernel sees of LatentShape.
struct LatentNodes {
  const LatentNode* nodes;  // each before its children
  int count;
  int slots;
  Index widest;
};

struct LatentShape {
  LatentShape(std::vector<int> parents, std::vector<int> column_sizes, std::span<const int> hidden);

  // Throws unless rows with these sizes fit.
  void check(const std::vector<int>& row_sizes) const;
  LatentNodes view() const { return {nodes.data(), tree.size(), slots, widest}; }

  Tree tree;
  std::vector<int> sizes;
  std::vector<LatentNode> nodes;  // in the tree's order
  std::vector<int> position;      // of each column in `nodes`
  int slots = 1;
  Index widest = 1;
  Index states = 0;   // of all nodes
  Index entries = 0;  // in all tables
  bool has_hidden_states = false;
};

}  // namespace treesketch
