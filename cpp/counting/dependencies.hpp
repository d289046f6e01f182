// What a tree model misses (Tang et al., section 4.1), and which columns could make up for it.
#pragma once

#include "common/tree.hpp"
#include "table/codes.hpp"

namespace treesketch {

struct MissedPair {
  int a, b;
  // The G statistic of the pair's table against the tree model's, less its degrees of freedom.
  double excess;
};

// The significant pairs, strongest first. Each column is compared with at least the `reach`
// nearest to it. `edge_tables` holds each column's (n_parent, n_k) counts.
std::vector<MissedPair> missed_pairs(const Codes& codes, const double* weights, const Tree& tree,
                                     const Ragged<double>& edge_tables, int reach);

// For each edge, the columns worth watching below it and above it, at most `most` on a side: its
// own end, then the ends of the strongest pairs that cross it.
std::pair<Ragged<int>, Ragged<int>> carried_columns(const Tree& tree,
                                                    std::span<const int> pair_ends, int most);

}  // namespace treesketch
