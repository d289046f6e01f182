// From sketches to cores (Tang et al., section 5).
#pragma once

#include "common/tensors.hpp"

namespace treesketch {

// `project(nodes, below, above)` turns the node sketches into the cores.
struct BondMaps {
  EdgeMaps below, above;
};

// What both solvers find for each edge.
struct Bonds {
  explicit Bonds(int edges)
      : maps{EdgeMaps(edges), EdgeMaps(edges)}, spectra(edges, Vector::Ones(1)), ranks(edges, 1) {}

  BondMaps maps;
  std::vector<Vector> spectra;
  std::vector<int> ranks;
};

// Algorithm 3. `nodes` holds each Z_k and `edges` each Z_{w→k}. An edge keeps at most its `ranks`
// singular values, and beyond the first only those above its threshold.
//
// B_k is Z_k mapped by above[k] = Q_k. A_k is the Kronecker product of the children's A_{w→k}, so
// its pseudo-inverse, which solves equation 21, is the product of below[w] = pinv(A_{w→k})'.
Bonds form_systems(const Tensors& nodes, const Ragged<double>& edges, const std::vector<int>& ranks,
                   const std::vector<double>& thresholds);

}  // namespace treesketch
