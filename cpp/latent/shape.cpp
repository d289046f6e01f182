#include "latent/shape.hpp"

#include <stdexcept>

namespace treesketch {
namespace {

constexpr Index kMaxWidth = Index{1} << 20;

}  // namespace

LatentShape::LatentShape(std::vector<int> parents, std::vector<int> column_sizes,
                         std::span<const int> hidden)
    : tree(std::move(parents)),
      sizes(std::move(column_sizes)),
      nodes(tree.size()),
      position(tree.size()) {
  if (sizes.size() != nodes.size() || hidden.size() != nodes.size()) {
    throw std::invalid_argument("every column needs a size and a number of states");
  }
  for (int i = 0; i < tree.size(); ++i) {
    const int column = tree.order[i];
    const int parent = tree.parents[column];
    const bool is_root = parent < 0;
    const bool is_last_child = is_root || tree.children[parent].back() == column;
    position[column] = i;
    nodes[i] = {.column = column,
                .size = sizes[column],
                .states = hidden[column],
                .parent = parent,
                .parent_size = is_root ? 1 : sizes[parent],
                .parent_states = is_root ? 1 : hidden[parent],
                .is_leaf = tree.children[column].empty(),
                .is_last_child = is_last_child,
                .slot = is_root ? 0 : nodes[position[parent]].slot + (is_last_child ? 0 : 1),
                .table = 0,
                .first_state = states};
    if (sizes[column] < 1 || hidden[column] < 1 || nodes[i].width() > kMaxWidth) {
      throw std::invalid_argument("a column's size or number of states is out of range");
    }
    slots = static_cast<int>(greater(slots, nodes[i].slot + 1));
    widest = greater(widest, nodes[i].width());
    states += nodes[i].width();
    has_hidden_states |= hidden[column] > 1;
  }
  for (const int i : position) {
    nodes[i].table = entries;
    entries += nodes[i].height() * nodes[i].width();
  }
}

void LatentShape::check(const std::vector<int>& row_sizes) const {
  if (row_sizes != sizes) throw std::invalid_argument("the rows do not fit the model");
}

}  // namespace treesketch
