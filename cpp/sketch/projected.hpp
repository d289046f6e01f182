// Algorithm 2 for features that are linear in indicators. They are projected before they are
// multiplied, so each Z_k is no larger than its core.
#pragma once

#include "common/tensors.hpp"
#include "counting/counts.hpp"

namespace treesketch {

// Edge w's features are those of the groups [left, left_end) below it and [right, right_end) above
// it, in `sides[w]`, mapped by below[w] and above[w]. The rows have no missing cell.
Tensors sketch_projected(const Codes& codes, const double* weights, const Tree& tree,
                         const Groups& groups, std::span<const TableAxes> sides,
                         const EdgeMaps& below, const EdgeMaps& above);

}  // namespace treesketch
