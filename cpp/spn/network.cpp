#include "spn/network.hpp"

#include <cmath>

#include "spn/normal.hpp"

namespace treesketch::spn {

std::vector<double> path_weights(const Network& network) {
  std::vector<double> weights(network.size());
  weights[0] = 1;
  for (int node = 0; node < network.size(); ++node) {
    if (network.kinds[node] < Kind::sum) continue;
    for (Index i = 0; i < network.links.length(node); ++i) {
      const double share = network.kinds[node] == Kind::sum ? network.parameters[node][i] : 1;
      weights[network.links[node][i]] += weights[node] * share;
    }
  }
  return weights;
}

double absorb_leaf_masses(Network& network, std::vector<double> log_masses) {
  for (int node = network.size() - 1; node >= 0; --node) {
    const std::span<const int> children = network.links[node];
    if (network.kinds[node] == Kind::product) {
      log_masses[node] = 0;
      for (const int child : children) log_masses[node] += log_masses[child];
    } else if (network.kinds[node] == Kind::sum) {
      const std::span<double> weights = network.parameters[node];
      const auto part = [&](std::size_t i) {
        return std::log(weights[i]) + log_masses[children[i]];
      };
      double total = -kInfinity;
      for (std::size_t i = 0; i < children.size(); ++i) total = log_add(total, part(i));
      log_masses[node] = total;
      if (total == -kInfinity) continue;  // No draw reaches it any more.
      for (std::size_t i = 0; i < children.size(); ++i) weights[i] = std::exp(part(i) - total);
    }
  }
  return log_masses[0];
}

}  // namespace treesketch::spn
