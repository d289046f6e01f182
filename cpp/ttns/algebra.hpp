// Exact contractions of networks on one rooted tree, with the scale carried as a logarithm.
#pragma once

#include "common/tensors.hpp"

namespace treesketch {

// The inner product is sign * exp(sum of log_factors). Each node's factor is what its subtree's
// contraction grew by there.
struct Inner {
  double sign;
  std::vector<double> log_factors;
};
Inner inner(const Tensors& a, const Tensors& b);

// log(‖a − b‖ / ‖b‖). It works on triangular factors rather than inner products, whose
// difference would lose every distance below 1e-8.
double log_relative_distance(const Tensors& a, const Tensors& b);

// Cuts each edge to at most its `ranks`, and further while the singular values dropped there stay
// within `tolerance` of the norm. `dropped` receives their norm on each edge, relative to it.
Tensors truncate(const Tensors& cores, const std::vector<int>& ranks, double tolerance,
                 std::vector<double>& dropped);

}  // namespace treesketch
