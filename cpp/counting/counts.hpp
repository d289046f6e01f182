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
struct Crossing {
  Index left, left_end, right, right_end;
};

Index feature_count(const std::vector<int>& sizes, std::span<const int> group);
Index feature_count(const std::vector<int>& sizes, const Groups& groups, Index first, Index last);

// One matrix per crossing. `weights` may be null.
Ragged<double> cross_counts(const Codes& codes, const double* weights, const Groups& groups,
                            std::span<const Crossing> crossings);

// The two ways to count, which fill a zeroed `table` from rows [first, last). Each `*_cost` is in
// rough cycles a row.
struct CountingJob {
  const Codes& codes;
  const double* weights;
  const Groups& groups;
  Crossing crossing;
};
double popcount_cost(const CountingJob& job);
void count_by_popcount(const CountingJob& job, Index first, Index last, double* table);
double histogram_cost(const CountingJob& job);
void count_by_histogram(const CountingJob& job, Index first, Index last, double* table);

}  // namespace treesketch
