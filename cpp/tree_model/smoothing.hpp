// From tables of counts to conditional distributions: the library's default smoothing.
#pragma once

#include <span>

#include "common/tree.hpp"

namespace treesketch {

// P(column | row) for each table, which has `widths[t]` columns.
//
// Row i becomes (counts + a * q) / (total + a). The prior q is made of the counts that this takes
// from each column, so the table's margins stay as they were, as in Kneser-Ney smoothing. The
// strength a is the one that best predicts each count from the others, so a near-deterministic
// link stays sharp however many categories it has. Values never seen share the Good-Turing mass.
Ragged<double> smoothed_conditionals(Ragged<double> counts, std::span<const int> widths);

// As above, for the (n_parent, n) table of each node of a tree. The columns' margins are then
// shrunk towards uniform by the James-Stein rule, keeping every odds ratio.
//
// That does nothing unless all margins are within noise of uniform, as a symmetric system's are.
// There it removes about half of the noise in the parameters.
Ragged<double> tree_conditionals(const Tree& tree, std::span<const int> sizes,
                                 Ragged<double> counts);

}  // namespace treesketch
