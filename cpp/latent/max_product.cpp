#include "latent/max_product.hpp"

#include <cmath>
#include <limits>
#include <stdexcept>

namespace treesketch {

std::vector<int> max_product(const LatentShape& shape, std::span<const double> tables) {
  if (std::ssize(tables) != shape.entries) {
    throw std::invalid_argument("the tables do not match the sizes and states");
  }
  // For each state of each node, the greatest log-probability of the subtree below it.
  std::vector<double> below(shape.states);
  const auto best_state = [&](const LatentNode& node, Index parent_state) {
    const double* row = &tables[node.table + parent_state * node.width()];
    std::pair<Index, double> best = {0, -std::numeric_limits<double>::infinity()};
    for (Index state = 0; state < node.width(); ++state) {
      const double score = std::log(row[state]) + below[node.first_state + state];
      if (score > best.second) best = {state, score};
    }
    return best;
  };
  for (int i = shape.tree.size() - 1; i > 0; --i) {
    const LatentNode& node = shape.nodes[i];
    double* above = &below[shape.nodes[shape.position[node.parent]].first_state];
    for (Index state = 0; state < node.height(); ++state) {
      above[state] += best_state(node, state).second;
    }
  }
  std::vector<Index> states(shape.nodes.size());
  std::vector<int> values(shape.nodes.size());
  for (const LatentNode& node : shape.nodes) {
    states[node.column] = best_state(node, node.parent < 0 ? 0 : states[node.parent]).first;
    values[node.column] = static_cast<int>(states[node.column] / node.states);
  }
  return values;
}

}  // namespace treesketch
