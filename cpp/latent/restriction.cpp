#include "latent/restriction.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace treesketch {

double restrict_tables(const LatentShape& shape, std::span<const double> weights, double* tables) {
  std::vector<Index> starts = {0};
  for (const int size : shape.sizes) starts.push_back(starts.back() + size);
  if (std::ssize(weights) != starts.back()) {
    throw std::invalid_argument("there must be one weight for each category");
  }
  // For each state of each node, the expected weight of its subtree, up to a factor. It stays empty
  // where all weights in the subtree are 1. The last entry is for the root's parent.
  std::vector<std::vector<double>> expected(shape.nodes.size() + 1);
  double log_normaliser = 0;
  for (int i = shape.tree.size() - 1; i >= 0; --i) {
    const LatentNode& node = shape.nodes[i];
    const auto own = weights.subspan(starts[node.column], node.size);
    std::vector<double> below = std::move(expected[node.column]);
    if (below.empty() && std::ranges::count(own, 1.0) == node.size) continue;
    below.resize(node.width(), 1.0);
    for (Index state = 0; state < node.width(); ++state) below[state] *= own[state / node.states];

    std::vector<double>& above = node.parent < 0 ? expected.back() : expected[node.parent];
    above.resize(node.height(), 1.0);
    for (Index state = 0; state < node.height(); ++state) {
      double* row = tables + node.table + state * node.width();
      const double total = std::inner_product(below.begin(), below.end(), row, 0.0);
      // States that the parent's own weight rules out must not set the scale.
      const bool is_allowed =
          node.parent < 0 || weights[starts[node.parent] + state / node.parent_states] > 0;
      above[state] *= is_allowed ? total : 0;
      // A state that cannot lead to the event is never reached, and keeps its row.
      for (Index j = 0; total > 0 && j < node.width(); ++j) row[j] = row[j] * below[j] / total;
    }
    const double largest = std::ranges::max(above);
    log_normaliser += std::log(largest);
    if (largest == 0) break;
    for (double& entry : above) entry /= largest;
  }
  return log_normaliser;
}

}  // namespace treesketch
