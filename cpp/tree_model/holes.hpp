// The E-step of a tree graphical model, whose only unknowns are the missing cells.
#pragma once

#include "common/tree.hpp"
#include "table/codes.hpp"

namespace treesketch {

// The expected counts of the (parent, column) pairs that have a missing end. `tables` and the
// result hold an (n_parent, n) table for each column. `weights` may be null.
//
// Added to the counts of the complete pairs, they make one E-step. The cost follows the number of
// holes. A hole with nothing observed below it drops out of the likelihood, so it is left out
// here too, which makes EM converge faster.
std::vector<double> expected_hole_counts(const Codes& codes, const double* weights,
                                         const Tree& tree, const Ragged<double>& tables);

}  // namespace treesketch
