// Contingency tables: the one counting pass behind Chow-Liu and the marginal sketches.
//
// A group is a list of columns. Its features are the indicators of their joint values, the last
// column varying fastest; a row that misses one of the columns has none. The empty group has one
// feature, the constant.
#pragma once

#include <span>

#include "common/ragged.hpp"
#include "table/codes.hpp"

namespace treesketch {

using Groups = Ragged<int>;

// Asks for the matrix that sums, over rows, the features of the groups [left, left_end) times
// those of the groups [right, right_end).
struct TableAxes {
  Index left, left_end, right, right_end;
};

Index feature_count(const std::vector<int>& sizes, std::span<const int> group);
Index feature_count(const std::vector<int>& sizes, const Groups& groups, Index first, Index last);

// The rough number of operations that counting takes, for parallel_for.
inline double counting_work(double cells, Index rows) { return cells * (4 + rows / 128.0); }

// One matrix for each request. `weights` may be null.
Ragged<double> cross_counts(const Codes& codes, const double* weights, const Groups& groups,
                            std::span<const TableAxes> requests);

struct CountingJob {
  bool has_missing(Index group) const;
  bool is_symmetric() const { return axes.left == axes.right && axes.left_end == axes.right_end; }
  // A symmetric table is counted on and above its diagonal.
  double share_of_pairs() const { return is_symmetric() ? 0.55 : 1; }

  const Codes& codes;
  const double* weights;
  const Groups& groups;
  TableAxes axes;
};

// Fills in the lower triangle of a square matrix from the upper one.
void copy_upper_triangle(double* matrix, Index size);

// The two ways to count, which fill a zeroed `table` from rows [first, last). Each `*_cost` is in
// rough cycles a row.
double bit_string_cost(const CountingJob& job);
void count_by_bit_strings(const CountingJob& job, Index first, Index last, double* table);
double histogram_cost(const CountingJob& job);
void count_by_histogram(const CountingJob& job, Index first, Index last, double* table);

}  // namespace treesketch
