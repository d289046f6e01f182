#include "factored/shape.hpp"

#include <stdexcept>

namespace treesketch {

FactoredShape::FactoredShape(std::vector<int> parents, std::vector<int> node_sizes,
                             std::span<const int> own_states, std::span<const int> is_linked)
    : tree(std::move(parents)), sizes(std::move(node_sizes)), nodes(tree.size()) {
  if (sizes.size() != nodes.size() || own_states.size() != nodes.size() ||
      is_linked.size() != nodes.size()) {
    throw std::invalid_argument("each node needs a size, a number of states and a link flag");
  }
  for (const int k : tree.order) {
    FactoredNode& node = nodes[k];
    node.parent = tree.parents[k];
    const bool is_root = node.parent < 0;
    if (sizes[k] < 1 || own_states[k] < (is_root ? 1 : 0) || own_states[k] > kMaxFactoredStates ||
        (is_root && is_linked[k] != 0)) {
      throw std::invalid_argument("a node's size, states or link is out of range");
    }
    node.size = sizes[k];
    node.has_transition = own_states[k] > 0;
    node.parent_states = is_root ? 1 : nodes[node.parent].states;
    node.states = node.has_transition ? own_states[k] : node.parent_states;
    if (is_linked[k] != 0) {
      node.link_values = sizes[node.parent];
      nodes[node.parent].links_children = true;
    }
  }
  for (FactoredNode& node : nodes) {
    node.transition_start = transitions;
    node.emission_start = emissions;
    node.link_start = links;
    transitions += node.has_transition ? Index{node.parent_states} * node.states : 0;
    emissions += Index{node.size} * node.states;
    links += Index{node.link_values} * node.size;
  }
}

void FactoredShape::check(const std::vector<int>& row_sizes) const {
  if (row_sizes != sizes) throw std::invalid_argument("the rows have other sizes than the model");
}

}  // namespace treesketch
