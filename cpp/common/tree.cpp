#include "common/tree.hpp"

#include <stdexcept>

namespace treesketch {

Tree::Tree(std::vector<int> parent_of) : parents(std::move(parent_of)) {
  std::vector<int> pending;
  std::vector<int> unplaced(parents.size());
  for (int node = 0; node < size(); ++node) {
    if (parents[node] == -1) {
      pending.push_back(node);
    } else if (parents[node] >= 0 && parents[node] < size()) {
      ++unplaced[parents[node]];
    }
  }
  children = Ragged<int>::zeros(size(), [&](Index node) { return unplaced[node]; });
  for (int node = size() - 1; node >= 0; --node) {
    const int parent = parents[node];
    if (parent >= 0 && parent < size()) children[parent][--unplaced[parent]] = node;
  }
  const bool has_one_root = pending.size() == 1;
  while (!pending.empty()) {
    order.push_back(pending.back());
    pending.pop_back();
    const auto below = children[order.back()];
    pending.insert(pending.end(), below.rbegin(), below.rend());
  }
  if (!has_one_root || order.size() != parents.size()) {
    throw std::invalid_argument("the parents do not form a tree");
  }
}

}  // namespace treesketch
