#include "solve/systems.hpp"

#include <algorithm>
#include <stdexcept>

#include "common/parallel.hpp"
#include "solve/factor.hpp"

namespace treesketch {

Bonds form_systems(const Tensors& nodes, const Ragged<double>& edges, const std::vector<int>& ranks,
                   const std::vector<double>& thresholds) {
  Bonds bonds(nodes.size());
  parallel_for(nodes.size(), 500.0 * nodes.values.values.size(), [&](Index k, int) {
    if (k == nodes.tree.root()) return;
    if (k >= edges.size() || edges.length(k) != Index{nodes.below[k]} * nodes.above[k]) {
      throw std::invalid_argument("an edge's sketch does not fit");
    }
    // Equation 13.
    const Svd node = svd(nodes.at(k).unfolding(nodes.axis(k, k)));
    const Index carried = lesser(node.numerical_rank(), nodes.below[k]);
    const Index wanted = lesser(ranks.at(k), (node.values.array() > thresholds.at(k)).count());
    const Index rank = greater(1, lesser(wanted, carried));
    bonds.maps.above[k] =
        node.v.leftCols(rank) * node.values.head(rank).cwiseInverse().asDiagonal();

    // Equation 17.
    const Svd system =
        svd(ConstMatrixView(edges[k].data(), nodes.below[k], nodes.above[k]) * bonds.maps.above[k]);
    const Index solved = system.numerical_rank();
    bonds.maps.below[k] = system.u.leftCols(solved) *
                          system.values.head(solved).cwiseInverse().asDiagonal() *
                          system.v.leftCols(solved).transpose();

    bonds.spectra[k] = node.values;
    bonds.ranks[k] = static_cast<int>(rank);
  });
  return bonds;
}

}  // namespace treesketch
