// The steps of LearnSPN: split the columns into independent groups, or the rows into clusters.
#pragma once

#include <cmath>

#include "spn/slice.hpp"

namespace treesketch::spn {

// Logarithms of counts, which are most of the arithmetic in every step.
class CountLogs {
 public:
  explicit CountLogs(Index largest) : n_log_n_(largest + 1), smoothed_(largest + 1) {
    for (Index n = 0; n <= largest; ++n) {
      const auto count = static_cast<double>(n);
      n_log_n_[n] = n > 0 ? count * std::log(count) : 0;
      smoothed_[n] = std::log(static_cast<float>(n) + 0.5F);
    }
  }

  double n_log_n(Index n) const { return n_log_n_[n]; }
  float smoothed(Index n) const { return smoothed_[n]; }

 private:
  std::vector<double> n_log_n_;
  std::vector<float> smoothed_;
};

// The connected components, as positions among the slice's columns, of the graph that joins two
// columns when a G-test gives their independence a chance below about exp(-evidence). With
// `skip_wide`, columns of many categories are left alone.
Ragged<int> dependent_groups(const Slice& slice, const CountLogs& logs, double evidence,
                             bool skip_wide = false);

// Those of `groups` that depend on the others taken together, as two coins and their XOR do.
std::vector<int> interacting_groups(const Slice& whole, const Ragged<int>& groups,
                                    const CountLogs& logs);

// A tree on the positions of a slice's columns.
struct ColumnTree {
  std::vector<int> order;  // the root first, and parents before their children
  std::vector<int> parents;
};

// The slice's Chow-Liu tree, rooted at the column that cuts it most evenly.
ColumnTree centred_tree(const Slice& slice, const CountLogs& logs);

// One of two clusters of rows, from hard EM on a mixture of two products. Empty if none is found.
RowMask cluster_rows(const Slice& slice, const CountLogs& logs, std::uint64_t seed);

// The evidence at which chance joins a column to less than one other, and that at which it is
// unlikely to join any two.
inline double lenient_evidence(const Slice& slice) {
  return 0.5 + std::log(static_cast<double>(slice.columns().size()));
}
inline double strict_evidence(const Slice& slice) { return 2 * lenient_evidence(slice); }

// The rows by the category of a column that, once known, leaves the others in independent groups,
// as the middle of a Markov chain does. Clustering never finds such a cut. Empty if there is none.
std::vector<Slice> split_on_separator(const Slice& slice, const CountLogs& logs,
                                      std::uint64_t seed);

// The few rows in which a real cell lies far beyond the rest of its column. Empty if there are
// none.
RowMask outlying_rows(const Slice& slice);

// Whether real columns pass a test of their third and fourth moments for being jointly normal.
bool looks_gaussian(const Slice& slice);

// A lone real column cut at a bin edge, if two Gaussians then fit it clearly better than one.
RowMask split_real_column(const Slice& slice, double variance_floor, Index min_rows);

}  // namespace treesketch::spn
