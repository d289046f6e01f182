#pragma once

#include <vector>

#include "common/ragged.hpp"

namespace treesketch {

// A rooted tree on 0..d-1. An edge goes by the number of its child.
struct Tree {
  // The root's parent is -1. Throws unless the parents form a tree.
  explicit Tree(std::vector<int> parent_of);

  int size() const { return static_cast<int>(parents.size()); }
  int root() const { return order.front(); }

  std::vector<int> parents;
  Ragged<int> children;    // ascending
  std::vector<int> order;  // depth first, each node before its children
};

}  // namespace treesketch
